// The error against FP64 may be twice that of plain attention in the same type, plus one rounding of the
// output, plus the noise of summing in FP32. The rule is applied to the rows together and again to each row:
// the outputs of long rows are small, and a bound set by short rows would let them be wholly wrong.
#pragma once

#include <cmath>
#include <vector>

#include "base/element.hpp"
#include "headroom/attend.hpp"

namespace headroom::attention {

inline constexpr double kFloatEpsilon = element_traits(ElementType::kFloat32).epsilon;

struct Verdict {
  double error = 0;
  double bound = 0;

  [[nodiscard]] bool passed() const { return error <= bound; }
  /// Infinite for a failure by NaN.
  [[nodiscard]] double severity() const {
    if (error == 0 && passed()) return 0;
    return std::isnan(error / bound) ? HUGE_VAL : error / bound;
  }
};

struct RowErrors {
  double error = 0;
  double plain_error = 0;
  double largest = 0;  ///< The size at which the row's rounding is taken.
  double noise = 0;
  Verdict lse;

  /// Takes in one element of the row.
  void add(double answer, double plain, double exact);
};

AttendCheck judge(ElementType type, const std::vector<RowErrors>& rows);

}  // namespace headroom::attention

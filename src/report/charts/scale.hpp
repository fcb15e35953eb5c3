#pragma once

#include <string>
#include <vector>

#include "report/quantity.hpp"

namespace headroom::report {

struct Axis {
  std::string label;
  Unit unit = Unit::kNumber;
  bool logarithmic = false;
  bool whole = false;  ///< Only whole numbers have ticks.
  bool tight = false;  ///< The ends have no margin.

  /// Whether the value has a place on it.
  [[nodiscard]] bool admits(double value) const;
};

struct Tick {
  double value = 0;
  std::string label;
};

/// An axis, stretched over some values. Those that it does not admit are ignored.
class Scale {
 public:
  Scale(Axis axis, const std::vector<double>& values);

  /// The value's place from 0 to 1 along the axis. A value beyond an end is put on that end.
  [[nodiscard]] double share(double value) const;
  /// Round values, ascending.
  [[nodiscard]] std::vector<Tick> ticks() const;

 private:
  [[nodiscard]] double stretched(double value) const;
  [[nodiscard]] std::vector<double> tick_values() const;

  Axis axis_;
  double low_ = 0;  ///< Stretched, as is `high_`.
  double high_ = 1;
};

}  // namespace headroom::report

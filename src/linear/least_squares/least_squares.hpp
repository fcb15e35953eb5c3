// Least squares for types known only at run time, under the rules of any_solve.hpp.
#pragma once

#include <memory>
#include <vector>

#include "base/any_view.hpp"
#include "headroom/lstsq.hpp"
#include "linear/stack/axes.hpp"

namespace headroom::linear {

/// The factors that an answer came from. They read A, which must stay alive and unchanged.
class NormalEquations {
 public:
  virtual ~NormalEquations() = default;

  /// Solves with A'A + ridge for a tall matrix, or AA' + ridge for a wide one, as gradients need. Throws
  /// InputError where `rcond` has lowered the rank.
  virtual void solve(const AnyView& b, const AnyOutput& x) const = 0;
};

struct Fit {
  LstsqInfo info;
  std::shared_ptr<const NormalEquations> factors;  ///< Null for an empty matrix.
};

Fit fit_least_squares(const AnyView& a, const AnyView& b, const AnyOutput& x, LstsqOptions options);

/// The axes of A and B broadcast to those of X. An error names its system.
std::vector<Fit> fit_stack(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x,
                           const LstsqOptions& options, bool keeps_factors);

}  // namespace headroom::linear

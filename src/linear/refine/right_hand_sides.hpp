#pragma once

#include <optional>
#include <vector>

#include "linear/refine/refiner.hpp"

namespace headroom::linear {

/// Carries the caller's columns into the equilibrated system, and their solutions back out.
class RightHandSides {
 public:
  RightHandSides(Kernels& kernels, System& system, Refiner& refiner);

  /// Fills the refiner's b, each column scaled to `size` if there is one, with the probe as one more column
  /// if asked. `first_column` is for messages.
  void load(Side side, const AnyView& b, Index first_column, std::optional<double> size, bool with_probe);
  /// Unscales the refiner's columns from `first` on in place, and copies them to x. Throws NoAnswerError for
  /// a solution too large for its type.
  void store(Side side, Index first, const AnyOutput& x);

  /// The next three need a column that has been refined.
  [[nodiscard]] double backward_error(Side side, Index k) const;
  /// What rounding to the caller's type changes in x, relative to its largest entry.
  [[nodiscard]] double rounding(Index k, bool single) const;
  /// Whether numbers may have underflowed here that the caller's scale would hold.
  [[nodiscard]] bool has_lost_range(Side side, Index k) const;

 private:
  [[nodiscard]] long double solution_norm(Index k) const { return refiner_.norms()[k].caller_x / scales_[k]; }

  Kernels& kernels_;
  System& system_;
  Refiner& refiner_;
  Array per_column_;
  std::vector<double> norms_;
  std::vector<double> scales_;
};

}  // namespace headroom::linear

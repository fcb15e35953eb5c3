#pragma once

#include <span>
#include <vector>

namespace headroom::linear {

/// The small problem inside GMRES, min |length * e1 - H y|, solved by Givens rotations as H grows.
class HessenbergProblem {
 public:
  void restart(double length);
  /// Column j of H has j + 2 entries. One that adds nothing, after a breakdown, is left out with all later
  /// ones.
  void add_column(std::span<const double> column);

  /// The least residual so far, over the first.
  [[nodiscard]] double reduction() const;
  /// Entries past the columns that were used are zero.
  void solve(std::span<double> y) const;

 private:
  struct Rotation {
    double cosine;
    double sine;
  };

  double length_ = 0;
  std::vector<Rotation> rotations_;
  std::vector<double> triangle_;  ///< Packed by columns.
  std::vector<double> right_side_;
};

}  // namespace headroom::linear

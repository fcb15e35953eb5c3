#pragma once

#include <array>
#include <optional>
#include <vector>

#include "linear/refine/coefficients.hpp"

namespace headroom::linear {

/// The scales of the rows or of the columns.
class Scales {
 public:
  Scales(Kernels& kernels, std::vector<double> scales);

  [[nodiscard]] const std::vector<double>& on_host() const { return on_host_; }
  [[nodiscard]] const double* data() const { return array_.data(); }
  /// scale / largest and smallest / scale. Neither passes 1, so norms weighted with them cannot overflow.
  [[nodiscard]] const double* over_largest() const { return data() + on_host_.size(); }
  [[nodiscard]] const double* smallest_over() const { return data() + 2 * on_host_.size(); }
  [[nodiscard]] double largest() const { return largest_; }
  [[nodiscard]] double smallest() const { return smallest_; }

 private:
  std::vector<double> on_host_;
  double largest_;
  double smallest_;
  Array array_;
};

/// How R and C are found. By default each row's largest entry is brought near 1, and then each column's.
struct Equilibration {
  std::vector<double> columns;  ///< If given, they are C, and R follows from them.
  bool is_off = false;          ///< R and C are ones, so FP64 factors are those of LAPACK's dgesv.
};

/// The scales that bring each column's largest entry near 1.
std::vector<double> column_scales_of(Coefficients& a);

/// The equilibrated matrix R A C that the driver solves with. R and C are applied on the fly, so A is neither
/// changed nor, as a rule, copied. A complex A is seen in its real form.
class System {
 public:
  /// Throws InputError for an entry that is not finite, and SingularError for an empty row or column.
  /// `between_passes` may throw to cancel.
  System(
      Kernels& kernels, std::shared_ptr<Coefficients> a, Equilibration equilibration = {},
      const std::function<void()>& between_passes = [] {});

  /// The order of the real form.
  [[nodiscard]] Index order() const { return caller_->rows() * caller_->type().parts(); }
  [[nodiscard]] bool is_complex() const { return caller_->type().is_complex; }
  [[nodiscard]] Coefficients& unscaled() const { return *caller_; }
  /// The diagonal of the unscaled matrix.
  [[nodiscard]] const std::vector<double>& diagonal() const { return diagonal_; }
  /// What multiplies a right-hand side on its way in, and a solution on its way out.
  [[nodiscard]] const Scales& equation_scales(Side side) const {
    return scales_[side == Side::kPlain ? 0 : 1];
  }
  [[nodiscard]] const Scales& unknown_scales(Side side) const {
    return scales_[side == Side::kPlain ? 1 : 0];
  }

  /// Infinity norms.
  [[nodiscard]] double norm(Side side) const { return norms_.at(static_cast<int>(side)); }
  [[nodiscard]] double caller_norm(Side side);

  /// The fewest significant terms in a row, counted as the row's sum divided by its largest entry.
  [[nodiscard]] double fewest_terms(Side side) const { return fewest_terms_.at(static_cast<int>(side)); }
  [[nodiscard]] Index most_terms(Side side) const { return most_terms_.at(static_cast<int>(side)); }
  /// The absolute error that underflow can cause in one term of a product.
  [[nodiscard]] double resolution(Side side) const;

  /// The largest ratio of a row's off-diagonal sum to its diagonal entry. Below 1 is diagonal dominance.
  [[nodiscard]] double off_diagonal_ratio() const { return off_diagonal_ratio_; }

  /// A positive diagonal, and rows that match their columns in a sample and in their sums.
  [[nodiscard]] bool looks_positive_definite() const { return looks_positive_definite_; }

  void multiply(Side side, View x, Block y);
  /// Also sizes = |R A C| |x|.
  void multiply_with_sizes(Side side, View x, Block y, Block sizes);
  /// For one column: y's two columns add up to the product.
  void multiply_doubled(Side side, View x, Block y);
  /// |R A C| x, for host vectors.
  [[nodiscard]] std::vector<double> multiply_magnitudes(Side side, std::vector<double> x);

  /// Factors R A C. Null when Cholesky meets a pivot that is not positive.
  [[nodiscard]] std::unique_ptr<Factors> factor(const Rung& rung, const Report& report);

 private:
  /// Sets the scales, and returns the magnitudes of the columns under those of the rows.
  Magnitudes equilibrate(const Magnitudes& rows, Equilibration equilibration);
  std::vector<double> read_diagonal();
  bool looks_symmetric(const std::vector<double>& row_sums);
  void multiply_with(const auto& product, Side side, View x, Block y);
  void require_finite(const Magnitudes& rows);
  void measure_dominance(const std::vector<double>& row_sums);
  void copy_if_scales_are_extreme();
  /// With `scaling`, this is R A C.
  [[nodiscard]] Coefficients& stored() const { return equilibrated_copy_ ? *equilibrated_copy_ : *caller_; }
  [[nodiscard]] Scaling scaling(Side side) const;

  Kernels& kernels_;
  std::shared_ptr<Coefficients> caller_;
  std::unique_ptr<Coefficients> equilibrated_copy_;
  Array scratch_;
  bool is_unscaled_;
  std::vector<Scales> scales_;
  std::array<double, 2> norms_{};
  std::array<double, 2> fewest_terms_{};
  std::array<Index, 2> most_terms_{};
  std::array<std::optional<double>, 2> caller_norms_;
  std::vector<double> diagonal_;
  double off_diagonal_ratio_ = 0;
  bool looks_positive_definite_ = false;
};

}  // namespace headroom::linear

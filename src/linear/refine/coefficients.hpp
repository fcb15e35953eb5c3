// What the refinement driver asks of a matrix, however it is stored. Vectors are whole, in the memory of the
// driver's kernels, and as long as the real form's order. Side::kTransposed means the conjugate transpose.
#pragma once

#include <memory>
#include <vector>

#include "linear/refine/ladder.hpp"
#include "linear/transfer.hpp"

namespace headroom::linear {

/// Powers of two, in the kernels' memory. Null scales are ones. The parts of a complex number share theirs.
struct Scaling {
  const double* rows = nullptr;
  const double* columns = nullptr;
};

/// A square matrix A with at least one row.
class Coefficients {
 public:
  virtual ~Coefficients() = default;

  /// A complex entry counts once.
  [[nodiscard]] virtual Index rows() const = 0;
  [[nodiscard]] virtual EntryType type() const = 0;
  /// The order of a real dense matrix with the same ratio of factoring time to solving time.
  [[nodiscard]] virtual Index equivalent_order() const { return rows() * type().parts(); }
  /// The most terms that a product with the real form sums.
  [[nodiscard]] virtual Index longest_row(Side /*side*/) const { return rows() * type().parts(); }

  /// As Kernels::row_magnitudes, for the rows of that side. Null weights are ones.
  [[nodiscard]] virtual Magnitudes magnitudes(Side side, const double* weights) = 0;
  /// Returned on the host, with a complex entry as its two parts.
  [[nodiscard]] virtual std::vector<double> diagonal() = 0;
  /// The same, for column `index` of that side. It serves to place a NaN, and to sample for symmetry.
  [[nodiscard]] virtual std::vector<double> column(Side side, Index index) = 0;

  /// y = A x, for any number of columns.
  virtual void multiply(Side side, View x, Block y) = 0;
  /// Also sizes = |A| |x|, of the real form.
  virtual void multiply_with_sizes(Side side, View x, Block y, Block sizes) = 0;
  /// For one column, in doubled precision: y's two columns add up to the product.
  virtual void multiply_doubled(Side side, View x, Block y) = 0;

  /// diag(rows) A diag(columns) in FP64, for scales too extreme to apply on the fly. These are on the host,
  /// one for each of `rows()`. Use `scaled` on each entry.
  [[nodiscard]] virtual std::unique_ptr<Coefficients> scaled_copy(const std::vector<double>& rows,
                                                                  const std::vector<double>& columns) = 0;

  /// `factor` is asked for nothing else.
  [[nodiscard]] virtual Offers offers() const = 0;
  /// Throws MachineError unless factors in this precision fit.
  virtual void require_memory(Factor factor) = 0;
  /// Factors the scaled matrix. Null only when Cholesky meets a pivot that is not positive.
  [[nodiscard]] virtual std::unique_ptr<Factors> factor(const Rung& rung, Scaling scaling,
                                                        const Report& report) = 0;
};

}  // namespace headroom::linear

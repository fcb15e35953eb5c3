// What the refinement driver asks of a device. Pointers and views are in that device's memory, and only
// `finish` waits for it. A complex matrix stands for its real form, and results are in FP64 whatever its
// type.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <tuple>

#include "headroom/error.hpp"
#include "headroom/solve.hpp"
#include "linear/check/componentwise.hpp"
#include "linear/determinant.hpp"
#include "linear/real_form.hpp"
#include "runtime/execution.hpp"

namespace headroom::linear {

/// diag(row_scales) * matrix * diag(column_scales). Null scales are ones. The two parts of a complex number
/// share theirs.
struct ScaledView {
  AnyView matrix;
  const double* row_scales = nullptr;
  const double* column_scales = nullptr;
};

/// Chooses among BLAS's S, D, C and Z variants of a routine.
template <class T>
constexpr auto pick(auto s, auto d, auto c, auto z) {
  constexpr EntryType kType = EntryType::of<T>();
  return std::get<(kType.is_complex ? 2 : 0) + (kType.is_single ? 0 : 1)>(std::tuple(s, d, c, z));
}

class Factors {
 public:
  virtual ~Factors() = default;

  /// x is the factors' solution for b. Broken factors give values that are not finite.
  virtual void solve(Side side, View b, Block x) = 0;
  /// Known for FP64 factors only.
  [[nodiscard]] virtual bool has_zero_pivot() const { return false; }
  /// Likewise, and only where the factors are in one process.
  [[nodiscard]] virtual Determinant determinant() { throw InputError("these factors give no determinant"); }
};

/// What a factorization tells its caller as it goes. Either call may throw to end it.
struct Report {
  std::function<void(double)> progress;
  /// If set, it may be given the next pivots: LU's by their magnitudes, and Cholesky's before their roots.
  std::function<void(std::span<const double>)> pivots;

  void operator()(double finished_share) const { progress(finished_share); }
};

class Kernels {
 public:
  virtual ~Kernels() = default;

  [[nodiscard]] virtual Device device() const = 0;
  virtual void use_stream(Stream stream) = 0;
  virtual void finish() = 0;

  /// Throws MachineError unless factors of `a` fit beside `other_bytes`.
  virtual void require_memory(const AnyView& a, Factor factor, double other_bytes) = 0;
  [[nodiscard]] virtual std::shared_ptr<double> allocate(Index count) = 0;
  /// Either side may be in host memory. Pageable memory, as in a std::vector, is free again on return.
  virtual void copy_bytes(const void* from, void* to, Index bytes) = 0;
  void copy(const double* from, double* to, Index count) {
    copy_bytes(from, to, count * Index{sizeof(double)});
  }
  /// to = sign * from, for real matrices of either precision and any strides.
  virtual void convert(const AnyView& from, const AnyOutput& to, double sign) = 0;

  /// Any strides. `to` may be the matrix itself.
  virtual void scale(const ScaledView& from, MatrixView<double> to) = 0;
  /// norms[k] = max |weights[i] * x(i, k)|, or NaN if any is. Null weights are ones. Complex vectors count by
  /// their moduli.
  virtual void max_norms(View x, bool complex, const double* weights, double* norms) = 0;
  /// to = |from|, entry by entry of the real form. Any strides.
  virtual void take_magnitudes(const AnyView& from, Block to) = 0;
  /// Writes one error for each column.
  virtual void componentwise_errors(const ComponentwiseRows& rows, ComponentwiseError* errors) = 0;
  /// Zeroes the entries of column k whose magnitude is below limits[k].
  virtual void drop_below(const double* limits, Block x) = 0;
  /// Column columns[k] of `whole` goes to column k of `some`, or comes back from it. The numbers are whole.
  virtual void pick_columns(Block whole, const double* columns, Block some, bool comes_back) = 0;
  /// y = b - y
  virtual void subtract_from(View b, Block y) = 0;
  /// Column k of x gains coefficients[j + k * count] times column k of block j, for `count` blocks from
  /// `first`. A zero coefficient adds nothing, whatever the block holds.
  virtual void combine(Block first, int count, const double* coefficients, Block x) = 0;
  /// Makes each column k of block `index` a unit vector orthogonal to column k of the blocks before it. The
  /// projections and then the length go to coefficients[k * stride ...]. A zero column stays zero.
  virtual void orthonormalize(Block first, int index, double* coefficients, Index stride) = 0;

  /// The largest and the sum of |a(i, j)| * weights[j], in each row. A NaN shows in the sum. Complex entries
  /// count by their moduli.
  virtual void row_magnitudes(const AnyView& a, const double* weights, double* maxima, double* sums) = 0;
  /// y = a * x, where a or its transpose is column-major. Only real FP64 is quick on many columns, and lets y
  /// have gaps.
  virtual void multiply(const AnyView& a, View x, Block y) = 0;
  /// Also sizes = |a| |x|, of the real form. It is quick on a few columns only.
  virtual void multiply_with_sizes(const AnyView& a, View x, Block y, Block sizes) = 0;
  /// Tries for a quick bound on |a| |x| for many columns: at most 2% too low, and never too high. It may
  /// wait.
  [[nodiscard]] virtual bool bound_sizes(const AnyView& /*a*/, View /*x*/, Block /*sizes*/) { return false; }
  /// y = a * x for one column, in doubled precision: y's two columns add up to the product.
  virtual void multiply_doubled(const AnyView& a, View x, Block y) = 0;
  /// Only a GPU leaves out the pivoting of a dominant matrix, and it has no complex Cholesky in FP64. Null
  /// when Cholesky meets a pivot that is not positive.
  [[nodiscard]] virtual std::unique_ptr<Factors> factor(const ScaledView& a, Decomposition decomposition,
                                                        Factor precision, const Report& report) = 0;
};

class GpuKernelSource {
 public:
  static constexpr Module kModule = Module::kCublas;
  static constexpr const char* kName = "solve";

  virtual ~GpuKernelSource() = default;
  [[nodiscard]] virtual std::unique_ptr<Kernels> open(const Execution& execution) const = 0;
};

/// The kernels of the execution's device.
std::unique_ptr<Kernels> open_kernels(const Execution& execution);

}  // namespace headroom::linear

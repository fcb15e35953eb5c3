// A fit's matrix on a GPU: a scaled, column-major FP64 copy, padded with rows of zeros.
#include <numeric>

#include "linear/dense/dense_products.hpp"
#include "linear/dense/variants.hpp"
#include "linear/least_squares/cuda/factors.hpp"
#include "linear/least_squares/sides.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::linear::least_squares {
namespace {

template <class T>
class GpuTall final : public Tall<T> {
  using S = ScalarOf<T>;
  using Tall<T>::columns;
  using Tall<T>::rows;

 public:
  GpuTall(TallParts parts, Kernels& kernels, const GpuQueue& queue)
      : Tall<T>(std::move(parts)),
        kernels_(kernels),
        gpu_(queue),
        products_(kernels),
        shares_(gram_shares(rows(), columns())),
        padded_rows_(round_up(rows(), kRowAlignment * shares_)),
        memory_(queue, padded_rows_ * columns()) {
    const cuda::DeviceScope scope(queue.device);
    copy_matrix();
  }

  // cuSOLVER's QR is several times slower than two Gram matrices, whatever the shape.
  [[nodiscard]] bool is_worth(Gram gram, Index /*sides*/) const override {
    constexpr Index kFewestFp32Columns = 64;
    return gram != Gram::kFp32 || !variants().takes_short_cuts ||
           (!gpu_info(gpu_.queue().device).has_fast_fp64() && columns() >= kFewestFp32Columns);
  }

  std::optional<Triangle<T>> factor_gram(Gram gram, const Execution& execution) override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    const Index n = columns();
    execution.report(0);
    DeviceBuffer<S> lower(gpu_.queue(), n * n);
    if (gram == Gram::kFp32) {
      store_fp32_gram(lower);
    } else {
      if (gram_.size() == 0) gram_ = gram_of(gpu_, padded(), shares_);
      kernels_.copy_bytes(gram_.data(), lower.data(), n * n * Index{sizeof(S)});
    }
    std::vector<double> diagonal = real_diagonal(gpu_, lower, n);
    const double trace = std::reduce(diagonal.begin(), diagonal.end());
    if (gram == Gram::kShifted) {
      // Enough to outweigh the rounding in the Gram matrix.
      for (double& entry : diagonal) entry += 256 * kRoundoff * trace;
      upload_diagonal(gpu_, column_major(lower.data(), n, n), diagonal);
    }
    if (!factor_cholesky(gpu_, lower, n, gram) || (gram == Gram::kShifted && !mend(lower)))
      return std::nullopt;
    return Triangle<T>(std::make_unique<CholeskyFactor<T>>(gpu_, std::move(lower), n), std::sqrt(trace));
  }

  [[nodiscard]] std::unique_ptr<Reflections<T>> reflect(const Execution& execution) const override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    execution.report(0);
    return std::make_unique<CusolverQr<T>>(gpu_, part(padded(), 0, 0, rows(), columns()));
  }

  BasicMatrix<T> pass(MatrixView<T> v, MatrixView<const T> y, bool updates, std::vector<double>& norms,
                      const Execution& execution) const override {
    constexpr Index kParts = EntryType::of<T>().parts();
    execution.report(0);
    Array short_memory(kernels_);
    Array long_memory(kernels_);
    const Block ys = short_memory.blocks(columns() * kParts, y.columns);
    const Block w = long_memory.blocks(rows() * kParts, y.columns, 2);
    const Block given = later_block(w, 1);
    const Index given_bytes = rows() * v.columns * Index{sizeof(T)};
    load(kernels_, y, ys);
    gpu_runtime().fill(gpu_.queue(), given.data, 0, given.rows * given.columns * sizeof(double));
    kernels_.copy_bytes(v.data, given.data, given_bytes);
    const AnyView matrix = as_numbers(part(padded(), 0, 0, rows(), columns()));
    products_.multiply(matrix, ys, w);
    kernels_.subtract_from(given, w);
    products_.multiply(matrix.adjoint(), w, ys);
    if (updates) kernels_.copy_bytes(w.data, v.data, given_bytes);
    norms = lengths_of(w);
    BasicMatrix<T> product(columns(), y.columns);
    store(kernels_, ys, product.view());
    return product;
  }

 private:
  static constexpr Index kRowAlignment = 16;

  static MatrixView<T> as_numbers(MatrixView<S> view) {
    return {reinterpret_cast<T*>(view.data), view.rows, view.columns, 1, view.column_stride, view.device};
  }

  [[nodiscard]] MatrixView<S> padded() const {
    return column_major(memory_.data(), padded_rows_, columns(), kernels_.device());
  }

  void copy_matrix() {
    const auto& [a, root_of_ridge, scales] = this->parts();
    const bool is_widened = kIsComplex<T> && !a.type.is_complex;
    const Index kept = is_widened ? 0 : a.rows;
    check(cudaMemset2DAsync(memory_.data() + kept, padded_rows_ * sizeof(S), 0,
                            (padded_rows_ - kept) * sizeof(S), columns(), gpu_.stream()),
          "clearing a matrix");
    std::vector<double> of_parts;
    for (const double scale : scales) of_parts.insert(of_parts.end(), a.type.parts(), scale);
    const DeviceBuffer<double> column_scales(gpu_.queue(), of_parts);
    const ScaledView from{.matrix = a, .column_scales = column_scales.data()};
    const MatrixView<S> top = part(padded(), 0, 0, a.rows, columns());
    is_widened ? gpu::scale(gpu_.stream(), from, AnyOutput(as_numbers(top)).part(0).template as<double>())
               : gpu::scale(gpu_.stream(), from, top);
    if (!this->has_ridge()) return;
    std::vector<double> ridge = scales;
    for (double& entry : ridge) entry *= root_of_ridge;
    upload_diagonal(gpu_, part(padded(), a.rows, 0, columns(), columns()), ridge);
  }

  void store_fp32_gram(const DeviceBuffer<S>& to) const {
    using Single = std::conditional_t<kIsComplex<T>, gpu::Complex<float>, float>;
    const DeviceBuffer<Single> rounded(gpu_.queue(), memory_.size());
    const auto view = column_major(rounded.data(), padded_rows_, columns());
    gpu::scale(gpu_.stream(), {.matrix = as_numbers(padded())}, view);
    const DeviceBuffer<Single> gram = gram_of(gpu_, view, shares_);
    const Index numbers = columns() * gpu::kParts<S>;
    kernels_.convert(column_major(reinterpret_cast<float*>(gram.data()), numbers, columns()),
                     column_major(reinterpret_cast<double*>(to.data()), numbers, columns()), 1);
  }

  [[nodiscard]] DeviceBuffer<S> identity() const {
    DeviceBuffer<S> square(gpu_.queue(), columns() * columns());
    square.fill_bytes(0);
    upload_diagonal(gpu_, column_major(square.data(), columns(), columns()), std::vector(columns(), 1.0));
    return square;
  }

  /// T over the factor's adjoint. A preconditioner may be an explicit inverse, which makes this all GEMM.
  [[nodiscard]] DeviceBuffer<S> preconditioned(const DeviceBuffer<S>& lower) const {
    const Index n = columns();
    const Index width = block_width(n);
    S one = 1;
    S zero = 0;
    const DeviceBuffer<S> inverse = identity();
    check(by_type<T>(cublasDtrsm_64, cublasZtrsm_64)(gpu_.blas(), CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER,
                                                     CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, n, n, for_blas(&one),
                                                     for_blas(lower.data()), n, for_blas(inverse.data()), n),
          "inverting a triangle");
    DeviceBuffer<S> product(gpu_.queue(), memory_.size());
    for (Index first = 0; first < n; first += width) {
      const Index end = std::min(first + width, n);
      check(cublasGemmEx_64(gpu_.blas(), CUBLAS_OP_N, CUBLAS_OP_C, padded_rows_, end - first, end, &one,
                            memory_.data(), kDataType<S>, padded_rows_, inverse.data() + first, kDataType<S>,
                            n, &zero, product.data() + first * padded_rows_, kDataType<S>, padded_rows_,
                            compute_type<S>(gpu_), CUBLAS_GEMM_DEFAULT),
            "preconditioning a matrix");
    }
    return product;
  }

  /// Multiplies the factor by that of the matrix which it preconditions.
  bool mend(DeviceBuffer<S>& lower) {
    const Index n = columns();
    S one = 1;
    gram_ = {};
    const DeviceBuffer<S> second =
        gram_of(gpu_, column_major(preconditioned(lower).data(), padded_rows_, n), shares_);
    if (!factor_cholesky(gpu_, second, n, Gram::kShifted)) return false;
    // Starting from the identity leaves out what lies above the triangles.
    DeviceBuffer<S> product = identity();
    for (S* triangle : {second.data(), lower.data()}) {
      check(by_type<T>(cublasDtrmm_64, cublasZtrmm_64)(
                gpu_.blas(), CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, n,
                n, for_blas(&one), for_blas(triangle), n, for_blas(product.data()), n,
                for_blas(product.data()), n),
            "multiplying triangles");
    }
    lower = std::move(product);
    return true;
  }

  [[nodiscard]] std::vector<double> lengths_of(Block vectors) const {
    const cuda::DeviceScope scope(gpu_.queue().device);
    const DeviceBuffer<double> lengths(gpu_.queue(), vectors.columns);
    gpu::lengths(gpu_.stream(), vectors, lengths.data());
    return lengths.download();
  }

  Kernels& kernels_;
  Gpu gpu_;
  mutable DenseProducts products_;
  Index shares_;
  Index padded_rows_;
  DeviceBuffer<S> memory_;
  DeviceBuffer<S> gram_;  ///< In FP64, kept for a shifted attempt.
};

class TallSource final : public GpuTallSource {
 public:
  [[nodiscard]] std::unique_ptr<Tall<double>> open(TallParts parts, Kernels& kernels, const GpuQueue& queue,
                                                   double /*type*/) const override {
    return std::make_unique<GpuTall<double>>(std::move(parts), kernels, queue);
  }

  [[nodiscard]] std::unique_ptr<Tall<std::complex<double>>> open(
      TallParts parts, Kernels& kernels, const GpuQueue& queue,
      std::complex<double> /*type*/) const override {
    return std::make_unique<GpuTall<std::complex<double>>>(std::move(parts), kernels, queue);
  }
};

const cuda::Export<GpuTallSource, TallSource> kTallSource;

}  // namespace
}  // namespace headroom::linear::least_squares

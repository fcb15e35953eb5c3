#include "linear/kernels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "linear/dense/cuda/factor/factors.hpp"
#include "linear/dense/cuda/passes.hpp"
#include "linear/dense/cuda/sizes.hpp"
#include "linear/dense/cuda/vectors.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::gpu {
namespace {

class GpuKernels final : public Kernels {
 public:
  explicit GpuKernels(const GpuQueue& queue) : gpu_(queue) {}

  [[nodiscard]] Device device() const override { return Device::gpu(gpu_.queue().device); }

  void use_stream(Stream stream) override {
    const auto scope = enter();
    gpu_.use_stream(stream);
  }

  void finish() override { gpu_runtime().synchronize(gpu_.queue()); }

  void require_memory(const AnyView& a, Factor factor, double other_bytes) override {
    // Asking the driver takes longer than a small solve, which fails soon enough by itself.
    constexpr double kFewestAskedBytes = 256 << 20;
    const double bytes =
        factor == Factor::kFp64 && a.type.is_complex
            ? sizeof(Complex<double>) * static_cast<double>(a.rows) * static_cast<double>(a.rows)
            : blocked_factor_bytes(a, factor);
    if (bytes + other_bytes < kFewestAskedBytes) return;
    require_gpu_memory(device().index, bytes + other_bytes,
                       fmt::format("a solve with {} factors of order {}", to_string(factor), a.rows));
  }

  std::shared_ptr<double> allocate(Index count) override {
    // The memory is freed on the stream that is current by then, which is the one that last used it.
    return {static_cast<double*>(allocate_on_gpu(gpu_.queue(), count * sizeof(double))),
            [this](double* memory) { gpu_runtime().release(gpu_.queue(), memory); }};
  }

  void copy_bytes(const void* from, void* to, Index bytes) override {
    gpu_runtime().copy(gpu_.queue(), to, from, bytes);
  }

  void convert(const AnyView& from, const AnyOutput& to, double sign) override {
    launch(convert_real, from, to, sign);
  }

  void scale(const ScaledView& from, MatrixView<double> to) override {
    const auto scope = enter();
    gpu::scale(gpu_.stream(), from, to);
  }

  void max_norms(View x, bool complex, const double* weights, double* norms) override {
    launch(gpu::max_norms, x, complex, weights, norms);
  }

  void take_magnitudes(const AnyView& from, Block to) override { launch(gpu::take_magnitudes, from, to); }

  void componentwise_errors(const ComponentwiseRows& rows, ComponentwiseError* errors) override {
    launch(gpu::componentwise_errors, rows, errors);
  }

  void drop_below(const double* limits, Block x) override { launch(gpu::drop_below, limits, x); }

  void pick_columns(Block whole, const double* columns, Block some, bool comes_back) override {
    launch(gpu::pick_columns, whole, columns, some, comes_back);
  }

  void subtract_from(View b, Block y) override { launch(gpu::subtract_from, b, y); }

  void combine(Block first, int count, const double* coefficients, Block x) override {
    launch(gpu::combine, first, count, coefficients, x);
  }

  void orthonormalize(Block first, int index, double* coefficients, Index stride) override {
    launch(gpu::orthonormalize, first, index, coefficients, stride);
  }

  void row_magnitudes(const AnyView& a, const double* weights, double* maxima, double* sums) override {
    const auto scope = enter();
    gpu::row_magnitudes(gpu_.stream(), a, weights, maxima, sums, pass_scratch(real_rows(a)));
  }

  void multiply(const AnyView& a, View x, Block y) override {
    const auto scope = enter();
    if (x.columns <= kPassWidth || a.type != EntryType::of<double>()) {
      for (Index first = 0; first < x.columns; first += kPassWidth) {
        const Index count = std::min<Index>(kPassWidth, x.columns - first);
        multiply_narrow(gpu_.stream(), a, columns_of(x, first, count), columns_of(y, first, count),
                        pass_scratch(y.rows));
      }
      return;
    }
    const bool plain = is_column_major(a);
    const double one = 1;
    // cuBLAS sums each entry in one chain. After one large term, its rounding would be as large as the
    // tolerance.
    const Index deepest = std::max<Index>(round_up(a.columns / 8, 64), 256);
    for (Index first = 0; first < a.columns; first += deepest) {
      const double earlier = first == 0 ? 0 : 1;
      check(cublasDgemm_64(gpu_.blas(), plain ? CUBLAS_OP_N : CUBLAS_OP_T, CUBLAS_OP_N, y.rows, y.columns,
                           std::min(deepest, a.columns - first), &one, &a.as<double>()(0, first),
                           plain ? a.column_stride : a.row_stride, &x(first, 0), x.rows, &earlier, y.data,
                           y.column_stride),
            "a residual");
    }
  }

  void multiply_with_sizes(const AnyView& a, View x, Block y, Block sizes) override {
    const auto scope = enter();
    for (Index first = 0; first < x.columns; first += kPassWidth) {
      const Index count = std::min<Index>(kPassWidth, x.columns - first);
      gpu::multiply_with_sizes(gpu_.stream(), a, columns_of(x, first, count), columns_of(y, first, count),
                               columns_of(sizes, first, count), pass_scratch(y.rows));
    }
  }

  bool bound_sizes(const AnyView& a, View x, Block sizes) override {
    const auto scope = enter();
    return gpu::bound_sizes(gpu_, a, x, sizes);
  }

  void multiply_doubled(const AnyView& a, View x, Block y) override {
    const auto scope = enter();
    gpu::multiply_doubled(gpu_.stream(), a, x, y, pass_scratch(real_rows(a)));
  }

  std::unique_ptr<Factors> factor(const ScaledView& a, Decomposition decomposition, Factor precision,
                                  const Report& report) override {
    const auto scope = enter();
    // A matrix without scales is the last resort for small entries, which wants LAPACK's own arithmetic.
    if (precision == Factor::kFp64 && (a.matrix.type.is_complex || a.row_scales == nullptr))
      return factor_with_cusolver(gpu_, a, report);
    return factor_blocked(gpu_, a, decomposition, precision, report);
  }

 private:
  [[nodiscard]] cuda::DeviceScope enter() const { return cuda::DeviceScope(gpu_.queue().device); }

  void launch(const auto& kernel, const auto&... arguments) const {
    const auto scope = enter();
    kernel(gpu_.stream(), arguments...);
  }

  double* pass_scratch(Index rows) {
    if (std::cmp_less(scratch_.size(), pass_scratch_size(rows)))
      scratch_ = DeviceBuffer<double>(gpu_.queue(), pass_scratch_size(rows));
    return scratch_.data();
  }

  Gpu gpu_;
  DeviceBuffer<double> scratch_;
};

class Source final : public GpuKernelSource {
 public:
  [[nodiscard]] std::unique_ptr<Kernels> open(const Execution& execution) const override {
    return std::make_unique<GpuKernels>(execution.queue);
  }
};

const cuda::Export<GpuKernelSource, Source> kSource;

}  // namespace
}  // namespace headroom::linear::gpu

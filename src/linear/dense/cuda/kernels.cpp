#include "linear/kernels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "linear/dense/cuda/factor/factors.hpp"
#include "linear/dense/cuda/passes.hpp"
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
    const Index n = real_rows(a);
    const double bytes = factor == Factor::kFp64
                             ? sizeof(double) * static_cast<double>(n) * static_cast<double>(n)
                             : low_factor_bytes(n, factor);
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
    const double zero = 0;
    check(cublasDgemm_64(gpu_.blas(), plain ? CUBLAS_OP_N : CUBLAS_OP_T, CUBLAS_OP_N, y.rows, y.columns,
                         a.columns, &one, a.as<double>().data, plain ? a.column_stride : a.row_stride, x.data,
                         x.rows, &zero, y.data, y.column_stride),
          "a residual");
  }

  void multiply_with_sizes(const AnyView& a, View x, Block y, Block sizes) override {
    const auto scope = enter();
    for (Index first = 0; first < x.columns; first += kPassWidth) {
      const Index count = std::min<Index>(kPassWidth, x.columns - first);
      gpu::multiply_with_sizes(gpu_.stream(), a, columns_of(x, first, count), columns_of(y, first, count),
                               columns_of(sizes, first, count), pass_scratch(y.rows));
    }
  }

  void multiply_doubled(const AnyView& a, View x, Block y) override {
    const auto scope = enter();
    gpu::multiply_doubled(gpu_.stream(), a, x, y, pass_scratch(real_rows(a)));
  }

  std::unique_ptr<Factors> factor(const ScaledView& a, Decomposition decomposition, Factor precision,
                                  const Report& report) override {
    const auto scope = enter();
    return precision == Factor::kFp64 ? factor_fp64(gpu_, a, report)
                                      : factor_low(gpu_, a, decomposition, precision, report);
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

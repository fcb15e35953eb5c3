// cuBLASLt's products with FP16 sums, as one batch over the stretches.
#include <map>
#include <mutex>

#include "full_rate/kernels.hpp"
#include "runtime/cuda/cublas_lt.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::full_rate {
namespace {

using namespace cuda::lt;

constexpr std::uint16_t kHalfOne = 0x3C00;
constexpr std::uint16_t kHalfZero = 0;

class LtProducts final : public Products {
 public:
  void multiply(const GpuQueue& queue, const Plan& plan, std::int64_t rows,
                std::byte* workspace) const override {
    const cuda::DeviceScope scope(queue.device);
    const auto batch_of = [&](std::int64_t length, std::int64_t count, std::int64_t pitch,
                              std::int64_t step) {
      auto layout = create<Layout>(cublasLtMatrixLayoutCreate, CUDA_R_16F, length, count, pitch);
      set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
          static_cast<std::int32_t>(plan.stretches));
      set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, step);
      return layout;
    };
    const Layout weight = batch_of(plan.stretch, plan.columns, plan.depth(), plan.stretch);
    const Layout x = batch_of(plan.stretch, rows, plan.depth(), plan.stretch);
    const Layout sums = batch_of(plan.columns, rows, plan.columns, rows * plan.columns);
    check(cublasLtMatmul(handle_of(queue.device), product_of_rows(CUBLAS_COMPUTE_16F, CUDA_R_16F).get(),
                         &kHalfOne, workspace + plan.weight, weight.get(), workspace + plan.x, x.get(),
                         &kHalfZero, workspace + plan.sums, sums.get(), workspace + plan.sums, sums.get(),
                         nullptr, workspace, kLibraryBytes, cuda::stream_of(queue)),
          "a full-rate product");
  }

 private:
  cublasLtHandle_t handle_of(int device) const {
    const std::scoped_lock lock(mutex_);
    Handle& handle = handles_[device];
    if (!handle) handle = create<Handle>(cublasLtCreate);
    return handle.get();
  }

  mutable std::mutex mutex_;
  mutable std::map<int, Handle> handles_;
};

const cuda::Export<Products, LtProducts> kProducts;

}  // namespace
}  // namespace headroom::full_rate

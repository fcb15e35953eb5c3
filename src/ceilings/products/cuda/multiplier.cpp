// The probe's products, by cuBLASLt.
#include <cublasLt.h>

#include <array>

#include "ceilings/kernels.hpp"
#include "runtime/cuda/cublas_lt.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::ceilings {
namespace {

using namespace cuda::lt;

Layout square_layout(Format format, int order) {
  constexpr std::array kTypes{CUDA_R_64F,     CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF,
                              CUDA_R_8F_E4M3, CUDA_R_8I,  CUDA_R_32I};
  return create<Layout>(cublasLtMatrixLayoutCreate, kTypes.at(static_cast<std::size_t>(format)), order, order,
                        order);
}

template <class T>
constexpr std::array<T, 2> kOneAndZero{1, 0};

struct Arithmetic {
  cublasComputeType_t compute;
  cudaDataType scale;
  const void* one;
  const void* zero;
};

template <class T>
Arithmetic scaled_in(cublasComputeType_t compute, cudaDataType scale) {
  return {compute, scale, &kOneAndZero<T>.front(), &kOneAndZero<T>.back()};
}

Arithmetic arithmetic_of(ProductType type) {
  if (type == ProductType::kFp64) return scaled_in<double>(CUBLAS_COMPUTE_64F, CUDA_R_64F);
  if (type == ProductType::kInt8) return scaled_in<std::int32_t>(CUBLAS_COMPUTE_32I, CUDA_R_32I);
  return scaled_in<float>(type == ProductType::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                          CUDA_R_32F);
}

class Product {
 public:
  Product(const GpuQueue& queue, const Matrices& matrices, std::span<std::byte> workspace)
      : queue_(queue),
        matrices_(matrices),
        workspace_(workspace),
        arithmetic_(arithmetic_of(matrices.type)),
        handle_(create<Handle>(cublasLtCreate)),
        matmul_(product_of_rows(arithmetic_.compute, arithmetic_.scale)),
        operand_(square_layout(traits_of(matrices.type).operands, matrices.order)),
        answer_(square_layout(traits_of(matrices.type).answer, matrices.order)) {}

  // Takes cuBLASLt's first choice. The fastest by trial could differ between runs, and change the bits.
  bool choose_kernel() {
    const auto preference = create<Preference>(cublasLtMatmulPreferenceCreate);
    set(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
        std::uint64_t{workspace_.size()});
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_.get(), matmul_.get(), operand_.get(), operand_.get(),
                                       answer_.get(), answer_.get(), preference.get(), 1, &kernel_, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check(status, "choosing a kernel");
    return found > 0;
  }

  void launch() const {
    const cuda::DeviceScope scope(queue_.device);
    check(cublasLtMatmul(handle_.get(), matmul_.get(), arithmetic_.one, matrices_.b, operand_.get(),
                         matrices_.a, operand_.get(), arithmetic_.zero, matrices_.c, answer_.get(),
                         matrices_.c, answer_.get(), &kernel_.algo, workspace_.data(), workspace_.size(),
                         cuda::stream_of(queue_)),
          "a product");
  }

 private:
  GpuQueue queue_;
  Matrices matrices_;
  std::span<std::byte> workspace_;
  Arithmetic arithmetic_;
  Handle handle_;
  Matmul matmul_;
  Layout operand_;
  Layout answer_;
  cublasLtMatmulHeuristicResult_t kernel_{};
};

class LtMultiplier final : public Multiplier {
 public:
  [[nodiscard]] std::function<void()> prepare(const GpuQueue& queue, const Matrices& matrices,
                                              std::span<std::byte> workspace) const override {
    const cuda::DeviceScope scope(queue.device);
    const auto product = std::make_shared<Product>(queue, matrices, workspace);
    if (!product->choose_kernel()) return {};
    return [product] { product->launch(); };
  }
};

const cuda::Export<Multiplier, LtMultiplier> kMultiplier;

}  // namespace
}  // namespace headroom::ceilings

// cuBLAS is column-major, so it is asked for the transposed product, c' -= u' l'.
#include "linear/dense/cuda/factor/gemm.hpp"

#include <cublasLt.h>
#include <cuda_fp16.h>
#include <fmt/format.h>

#include "linear/dense/cuda/factor/packing.hpp"
#include "linear/dense/variants.hpp"

namespace headroom::linear::gpu {
namespace {

// These scales leave room for multipliers of 1000, which Cholesky can have, and for a growth of 4000 in U,
// while FP16's underflow stays below FP32's rounding of the equilibrated matrix.
constexpr float kLowerScale = 64;
constexpr float kUpperScale = 16;
// cuBLASLt wants each scale on a 16-byte boundary.
constexpr int kScaleStride = 4;

using Layout = cuda::Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Matmul = cuda::Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;

Layout make_layout(cudaDataType type, Index rows, Index columns, Index stride) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, type, rows, columns, stride), "describing an operand");
  return Layout(layout);
}

Matmul make_fp8_matmul(std::int32_t sm_count, const float* first_scale, const float* second_scale) {
  cublasLtMatmulDesc_t raw = nullptr;
  check(cublasLtMatmulDescCreate(&raw, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describing a product");
  Matmul matmul(raw);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, const auto& value) {
    check(cublasLtMatmulDescSetAttribute(raw, attribute, static_cast<const void*>(&value), sizeof(value)),
          "describing a product");
  };
  set(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, sm_count);
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, first_scale);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, second_scale);
  return matmul;
}

void subtract_unpacked(const Gpu& gpu, Rows<float> l, Rows<float> u, Rows<float> c,
                       cublasComputeType_t compute) {
  const float alpha = -1;
  const float beta = 1;
  check(cublasGemmEx_64(gpu.blas(), CUBLAS_OP_N, CUBLAS_OP_N, c.columns, c.rows, l.columns, &alpha, u.data,
                        CUDA_R_32F, u.row_stride, l.data, CUDA_R_32F, l.row_stride, &beta, c.data, CUDA_R_32F,
                        c.row_stride, compute, CUBLAS_GEMM_DEFAULT),
        "an update");
}

Index packed_depth(Factor factor, Rows<float> l) { return l.columns * (factor == Factor::kFp16x3 ? 3 : 1); }

}  // namespace

std::size_t Gemm<float>::bytes(Factor factor, GemmRoom room) {
  return (room.l + room.u) * (factor == Factor::kFp16x3 ? 6 : 2);
}

Gemm<float>::Gemm(const Gpu& gpu, Factor factor, GemmRoom room)
    : gpu_(gpu),
      factor_(factor),
      sums_in_fp16_(factor == Factor::kFp16 && variants().sums_in_fp16),
      l_bytes_(bytes(factor, {.l = room.l})),
      memory_(gpu.queue(), bytes(factor, room)) {
  if (factor != Factor::kFp8) return;
  if (const GpuInfo& info = gpu_info(gpu.queue().device); info.compute_capability < kFirstFp8Capability) {
    throw MachineError(
        fmt::format("fp8 factors need compute capability 8.9 or newer, which the {} lacks", info.name));
  }
  fp8_scales_ = DeviceBuffer<float>(gpu.queue(), std::size_t{2} * kScaleStride);
}

Factor Gemm<float>::precision_of(const Update<float>& update) const {
  const Index multiplications = update.c.rows * update.c.columns * update.l.columns;
  return multiplications < variants().smallest_packed_product ? Factor::kFp32 : factor_;
}

void Gemm<float>::subtract(const Update<float>& update) const {
  pack(update);
  subtract_packed(gpu_, update, 0, update.c.columns);
}

void Gemm<float>::pack(const Update<float>& update) const {
  const auto& [l, u, c] = update;
  const Factor precision = precision_of(update);
  if (precision == Factor::kFp32 || precision == Factor::kTf32) return;
  if (precision == Factor::kFp8) {
    // The FP8 tensor cores want both operands contiguous along their depth (K-major).
    pack_fp8(gpu_.stream(), u, true, packed_u(), fp8_scales_.data());
    pack_fp8(gpu_.stream(), l, false, packed_l(), fp8_scales_.data() + kScaleStride);
    return;
  }
  // fp16x3 is one product three times as deep: [low, high, high] by [high; low; high]. Tensor cores truncate
  // as they accumulate, so the two small terms come first, while the sum is still small.
  const float lower_scale = sums_in_fp16_ ? 1 : kLowerScale;
  pack_halves(gpu_.stream(), l, {factor_, lower_scale, packed_depth(factor_, l), l.columns, 0}, packed_l());
  pack_halves(gpu_.stream(), u, {factor_, kUpperScale, u.columns, u.rows * u.columns, 1}, packed_u());
}

void Gemm<float>::subtract_packed(const Gpu& gpu, const Update<float>& update, Index first,
                                  Index count) const {
  if (count == 0) return;
  const Factor precision = precision_of(update);
  if (precision == Factor::kFp32 || precision == Factor::kTf32) {
    return subtract_unpacked(gpu, update.l, columns_of(update.u, first, count),
                             columns_of(update.c, first, count),
                             precision == Factor::kFp32 ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32F_FAST_TF32);
  }
  if (precision == Factor::kFp8) return subtract_fp8(gpu, update, first, count);
  sums_in_fp16_ ? subtract_with_fp16_sums(gpu, update, first, count)
                : subtract_halves(gpu, update, first, count);
}

void Gemm<float>::subtract_halves(const Gpu& gpu, const Update<float>& update, Index first,
                                  Index count) const {
  const auto& [l, u, c] = update;
  const Index depth = packed_depth(factor_, l);
  const cudaDataType type = factor_ == Factor::kBf16 ? CUDA_R_16BF : CUDA_R_16F;
  const float alpha = -1 / (kLowerScale * kUpperScale);
  const float beta = 1;
  check(cublasGemmEx_64(gpu.blas(), CUBLAS_OP_N, CUBLAS_OP_N, count, c.rows, depth, &alpha,
                        packed_u() + first * sizeof(__half), type, u.columns, packed_l(), type, depth, &beta,
                        c.data + first, CUDA_R_32F, c.row_stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        "an update");
}

// cuBLAS sums in FP16 only into an FP16 matrix.
void Gemm<float>::subtract_with_fp16_sums(const Gpu& gpu, const Update<float>& update, Index first,
                                          Index count) const {
  const auto& [l, u, c] = update;
  const DeviceBuffer<__half> sums(gpu.queue(), c.rows * count);
  const __half one = __float2half(1);
  const __half zero = __float2half(0);
  check(cublasGemmEx_64(gpu.blas(), CUBLAS_OP_N, CUBLAS_OP_N, count, c.rows, l.columns, &one,
                        packed_u() + first * sizeof(__half), CUDA_R_16F, u.columns, packed_l(), CUDA_R_16F,
                        l.columns, &zero, sums.data(), CUDA_R_16F, count, CUBLAS_COMPUTE_16F,
                        CUBLAS_GEMM_DEFAULT),
        "an update");
  add_halves(gpu.stream(), sums.data(), -1 / kUpperScale, columns_of(c, first, count));
}

void Gemm<float>::subtract_fp8(const Gpu& gpu, const Update<float>& update, Index first, Index count) const {
  const auto& [l, u, c] = update;
  const Matmul matmul =
      make_fp8_matmul(gpu.queue().sm_count, fp8_scales_.data(), fp8_scales_.data() + kScaleStride);
  const Layout u_layout = make_layout(CUDA_R_8F_E4M3, u.rows, count, u.rows);
  const Layout l_layout = make_layout(CUDA_R_8F_E4M3, l.columns, l.rows, l.columns);
  const Layout c_layout = make_layout(CUDA_R_32F, count, c.rows, c.row_stride);
  const float alpha = -1;
  const float beta = 1;
  // A cuBLAS handle is a cuBLASLt handle too. The operands fill half their room, and the rest is work space.
  const std::size_t spare = l_bytes_ / 2;
  check(cublasLtMatmul(reinterpret_cast<cublasLtHandle_t>(gpu.blas()), matmul.get(), &alpha,
                       packed_u() + first * u.rows, u_layout.get(), packed_l(), l_layout.get(), &beta,
                       c.data + first, c_layout.get(), c.data + first, c_layout.get(), nullptr,
                       packed_l() + spare, spare, gpu.stream()),
        "an FP8 update");
}

}  // namespace headroom::linear::gpu

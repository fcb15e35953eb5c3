// cuBLAS is column-major, so it is asked for the transposed product, c' -= u' l'.
#include "linear/dense/cuda/factor/gemm.hpp"

#include <cuda_fp16.h>
#include <fmt/format.h>

#include "linear/dense/cuda/factor/packing.hpp"
#include "linear/dense/variants.hpp"
#include "runtime/cuda/cublas_lt.hpp"

namespace headroom::linear::gpu {
namespace {

// These scales leave room for multipliers of 1000, which Cholesky can have, and for a growth of 4000 in U,
// while FP16's underflow stays below FP32's rounding of the equilibrated matrix.
constexpr float kLowerScale = 64;
constexpr float kUpperScale = 16;
// cuBLASLt wants each scale on a 16-byte boundary.
constexpr int kScaleStride = 4;

namespace lt = cuda::lt;

lt::Layout make_layout(cudaDataType type, Index rows, Index columns, Index stride) {
  return lt::create<lt::Layout>(cublasLtMatrixLayoutCreate, type, rows, columns, stride);
}

lt::Matmul make_fp8_matmul(std::int32_t sm_count, const float* first_scale, const float* second_scale) {
  lt::Matmul matmul = lt::product_of_rows(CUBLAS_COMPUTE_32F, CUDA_R_32F);
  lt::set(cublasLtMatmulDescSetAttribute, matmul, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, sm_count);
  lt::set(cublasLtMatmulDescSetAttribute, matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, first_scale);
  lt::set(cublasLtMatmulDescSetAttribute, matmul, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, second_scale);
  return matmul;
}

template <class T>
struct Types {
  cudaDataType operands;
  cublasComputeType_t compute;
  T alpha = -1;
};

/// c += alpha l u in the window. The operands are row-major, in entries of type Operand.
template <class Operand, class T>
void multiply(const Gpu& gpu, Rows<Operand> l, Rows<Operand> u, Rows<T> c, const Window& window,
              Index column_step, Types<T> types) {
  constexpr cudaDataType kSums = kDataType<T>;
  const T one = 1;
  const Operand* left = &l(window.row, 0);
  const Operand* right = &u(0, window.column);
  T* sums = &c(window.row, window.column);
  check(
      window.count == 1
          ? cublasGemmEx_64(gpu.blas(), CUBLAS_OP_N, CUBLAS_OP_N, window.columns, window.rows, l.columns,
                            &types.alpha, right, types.operands, u.row_stride, left, types.operands,
                            l.row_stride, &one, sums, kSums, c.row_stride, types.compute, CUBLAS_GEMM_DEFAULT)
          : cublasGemmStridedBatchedEx_64(
                gpu.blas(), CUBLAS_OP_N, CUBLAS_OP_N, window.columns, window.rows, l.columns, &types.alpha,
                right, types.operands, u.row_stride, column_step, left, types.operands, l.row_stride,
                window.step * l.row_stride, &one, sums, kSums, c.row_stride,
                window.step * c.row_stride + column_step, window.count, types.compute, CUBLAS_GEMM_DEFAULT),
      "an update");
}

GemmRoom room_of_real_form(GemmRoom room) { return {.l = 2 * room.l, .u = 4 * room.u}; }

Rows<float> parts_of(Rows<Complex<float>> rows) {
  return {
      reinterpret_cast<float*>(rows.data), rows.rows, 2 * rows.columns, 2 * rows.row_stride, 1, rows.device};
}

Index packed_depth(Factor factor, Rows<float> l) { return l.columns * (factor == Factor::kFp16x3 ? 3 : 1); }

}  // namespace

template <class T>
void subtract_plainly(const Gpu& gpu, const Update<T>& update) {
  const Types<T> types{kDataType<T>, std::is_same_v<T, double> ? gpu.fp64_products() : CUBLAS_COMPUTE_32F};
  multiply(gpu, update.l, update.u, update.c, update.whole(), 0, types);
}
template void subtract_plainly(const Gpu&, const Update<float>&);
template void subtract_plainly(const Gpu&, const Update<double>&);
template void subtract_plainly(const Gpu&, const Update<Complex<float>>&);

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
  subtract_packed(update, update.whole());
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

void Gemm<float>::subtract_packed(const Update<float>& update, const Window& window,
                                  Index column_step) const {
  const auto& [l, u, c] = update;
  const Factor precision = precision_of(update);
  if (precision == Factor::kFp32 || precision == Factor::kTf32) {
    const auto compute = precision == Factor::kFp32 ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32F_FAST_TF32;
    return multiply(gpu_, l, u, c, window, column_step, {CUDA_R_32F, compute});
  }
  if (precision != Factor::kFp8 && !sums_in_fp16_) {
    const Index depth = packed_depth(factor_, l);
    return multiply(gpu_, row_major(reinterpret_cast<__half*>(packed_l()), l.rows, depth),
                    row_major(reinterpret_cast<__half*>(packed_u()), depth, u.columns), c, window,
                    column_step,
                    {factor_ == Factor::kBf16 ? CUDA_R_16BF : CUDA_R_16F, CUBLAS_COMPUTE_32F,
                     -1 / (kLowerScale * kUpperScale)});
  }
  for (Index i = 0; i < window.count; ++i) {
    const Window block{window.row + i * window.step, window.column + i * column_step, window.rows,
                       window.columns};
    sums_in_fp16_ ? subtract_with_fp16_sums(update, block) : subtract_fp8(update, block);
  }
}

// cuBLAS sums in FP16 only into an FP16 matrix.
void Gemm<float>::subtract_with_fp16_sums(const Update<float>& update, const Window& block) const {
  const auto& [l, u, c] = update;
  const DeviceBuffer<__half> sums(gpu_.queue(), block.rows * block.columns);
  const __half one = __float2half(1);
  const __half zero = __float2half(0);
  check(cublasGemmEx_64(gpu_.blas(), CUBLAS_OP_N, CUBLAS_OP_N, block.columns, block.rows, l.columns, &one,
                        packed_u() + block.column * sizeof(__half), CUDA_R_16F, u.columns,
                        packed_l() + block.row * l.columns * sizeof(__half), CUDA_R_16F, l.columns, &zero,
                        sums.data(), CUDA_R_16F, block.columns, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT),
        "an update");
  add_halves(gpu_.stream(), sums.data(), -1 / kUpperScale,
             part(c, block.row, block.column, block.rows, block.columns));
}

void Gemm<float>::subtract_fp8(const Update<float>& update, const Window& block) const {
  const auto& [l, u, c] = update;
  const lt::Matmul matmul =
      make_fp8_matmul(gpu_.queue().sm_count, fp8_scales_.data(), fp8_scales_.data() + kScaleStride);
  const lt::Layout u_layout = make_layout(CUDA_R_8F_E4M3, u.rows, block.columns, u.rows);
  const lt::Layout l_layout = make_layout(CUDA_R_8F_E4M3, l.columns, block.rows, l.columns);
  const lt::Layout c_layout = make_layout(CUDA_R_32F, block.columns, block.rows, c.row_stride);
  const float alpha = -1;
  const float beta = 1;
  float* sums = &c(block.row, block.column);
  // A cuBLAS handle is a cuBLASLt handle too. The operands fill half their room, and the rest is work space.
  const std::size_t spare = l_bytes_ / 2;
  check(cublasLtMatmul(reinterpret_cast<cublasLtHandle_t>(gpu_.blas()), matmul.get(), &alpha,
                       packed_u() + block.column * u.rows, u_layout.get(), packed_l() + block.row * l.columns,
                       l_layout.get(), &beta, sums, c_layout.get(), sums, c_layout.get(), nullptr,
                       packed_l() + spare, spare, gpu_.stream()),
        "an FP8 update");
}

Gemm<Complex<float>>::Gemm(const Gpu& gpu, Factor factor, GemmRoom room)
    : gpu_(gpu),
      real_(gpu, factor, room_of_real_form(room)),
      blocks_of_u_(gpu.queue(), room_of_real_form(room).u) {}

std::size_t Gemm<Complex<float>>::bytes(Factor factor, GemmRoom room) {
  return Gemm<float>::bytes(factor, room_of_real_form(room)) + room_of_real_form(room).u * sizeof(float);
}

Update<float> Gemm<Complex<float>>::real_form_of(const Update<T>& update) const {
  return {parts_of(update.l), row_major(blocks_of_u_.data(), 2 * update.u.rows, 2 * update.u.columns),
          parts_of(update.c)};
}

void Gemm<Complex<float>>::subtract(const Update<T>& update) const {
  pack(update);
  subtract_packed(update, update.whole());
}

void Gemm<Complex<float>>::pack(const Update<T>& update) const {
  const Update<float> real = real_form_of(update);
  expand_complex(gpu_.stream(), parts_of(update.u), real.u);
  real_.pack(real);
}

void Gemm<Complex<float>>::subtract_packed(const Update<T>& update, const Window& window) const {
  Window of_parts = window;
  of_parts.column *= 2;
  of_parts.columns *= 2;
  real_.subtract_packed(real_form_of(update), of_parts, 2 * window.step);
}

Gemm<double>::Gemm(const Gpu& gpu, Factor /*factor*/, GemmRoom room)
    : gpu_(gpu), scratch_(gpu.queue(), room.l) {}

void Gemm<double>::subtract(const Update<double>& update) const { subtract_packed(update, update.whole()); }

void Gemm<double>::subtract_packed(const Update<double>& update, const Window& window) const {
  multiply(gpu_, update.l, update.u, update.c, window, window.step, {CUDA_R_64F, gpu_.fp64_products()});
}

}  // namespace headroom::linear::gpu

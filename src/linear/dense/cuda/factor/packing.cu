#include "linear/dense/cuda/factor/packing.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cfloat>

#include "linear/dense/cuda/convert.cuh"

namespace headroom::linear::gpu {
namespace {

constexpr int kThreads = 256;
constexpr float kLargestFp8 = 448;

struct Place {
  Index row;
  Index column;
};

// A thread owns four entries of a row.
__device__ Place own_vector(const Rows<float>& rows) {
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  const auto vectors = static_cast<unsigned>(rows.columns / 4);
  return {index / vectors, Index{index % vectors} * 4};
}

unsigned vector_blocks(const Rows<float>& rows) { return rows.rows * rows.columns / 4 / kThreads; }

template <class Pair>
struct alignas(8) FourHalves {
  Pair first;
  Pair second;
};

__global__ void __launch_bounds__(kThreads)
    pack_halves_kernel(Rows<float> from, Packing packing, __half* packed) {
  const auto [row, column] = own_vector(from);
  const float4 entries = *reinterpret_cast<const float4*>(from.data + row * from.row_stride + column);
  const float2 first{entries.x * packing.scale, entries.y * packing.scale};
  const float2 second{entries.z * packing.scale, entries.w * packing.scale};
  __half* to = packed + row * packing.row_stride + column;
  if (packing.factor == Factor::kBf16) {
    *reinterpret_cast<FourHalves<__nv_bfloat162>*>(to) = {__float22bfloat162_rn(first),
                                                          __float22bfloat162_rn(second)};
    return;
  }
  const FourHalves<__half2> high{__float22half2_rn(first), __float22half2_rn(second)};
  const auto rest = [](float2 exact, const __half2& rounded) {
    return __floats2half2_rn(exact.x - __low2float(rounded), exact.y - __high2float(rounded));
  };
  const FourHalves<__half2> low{rest(first, high.first), rest(second, high.second)};
  const bool split = packing.factor == Factor::kFp16x3;
  for (int copy = 0; copy < (split ? 3 : 1); ++copy) {
    *reinterpret_cast<FourHalves<__half2>*>(to + copy * packing.copy_stride) =
        split && copy == packing.low_copy ? low : high;
  }
}

__global__ void __launch_bounds__(kThreads)
    add_halves_kernel(const __half* from, float scale, Rows<float> to) {
  const auto [row, column] = own_vector(to);
  const auto halves = *reinterpret_cast<const FourHalves<__half2>*>(from + row * to.columns + column);
  float4& sum = *reinterpret_cast<float4*>(to.data + row * to.row_stride + column);
  sum = {fmaf(scale, __low2float(halves.first), sum.x), fmaf(scale, __high2float(halves.first), sum.y),
         fmaf(scale, __low2float(halves.second), sum.z), fmaf(scale, __high2float(halves.second), sum.w)};
}

__global__ void __launch_bounds__(kThreads) expand_complex_kernel(Rows<float> parts, Rows<float> to) {
  const auto [row, column] = own_vector(parts);
  const float4 pair = *reinterpret_cast<const float4*>(&parts(row, column));
  *reinterpret_cast<float4*>(&to(2 * row, column)) = pair;
  *reinterpret_cast<float4*>(&to(2 * row + 1, column)) = {-pair.y, pair.x, -pair.w, pair.z};
}

// Floats that are not negative order as their bits do.
__global__ void __launch_bounds__(kThreads) fp8_scale_kernel(Rows<float> from, float* scale) {
  const auto [row, column] = own_vector(from);
  const float4 entries = *reinterpret_cast<const float4*>(from.data + row * from.row_stride + column);
  const float largest =
      fmaxf(fmaxf(fabsf(entries.x), fabsf(entries.y)), fmaxf(fabsf(entries.z), fabsf(entries.w)));
  const unsigned bits = __reduce_max_sync(~0U, __float_as_uint(fmaxf(largest / kLargestFp8, FLT_MIN)));
  auto* result = reinterpret_cast<unsigned*>(scale);
  if (threadIdx.x % warpSize == 0 && bits > __ldcg(result)) atomicMax(result, bits);
}

struct ToFp8 {
  const float* scale;
  __device__ float operator()(float entry, Index /*i*/, Index /*j*/) const {
    return __fdividef(entry, __ldg(scale));
  }
};

}  // namespace

void pack_halves(cudaStream_t stream, Rows<float> from, const Packing& packing, void* to) {
  pack_halves_kernel<<<vector_blocks(from), kThreads, 0, stream>>>(from, packing, static_cast<__half*>(to));
  cuda::check_launch("packing an operand");
}

void expand_complex(cudaStream_t stream, Rows<float> parts, Rows<float> to) {
  expand_complex_kernel<<<vector_blocks(parts), kThreads, 0, stream>>>(parts, to);
  cuda::check_launch("packing an operand");
}

void add_halves(cudaStream_t stream, const void* from, float scale, Rows<float> to) {
  add_halves_kernel<<<vector_blocks(to), kThreads, 0, stream>>>(static_cast<const __half*>(from), scale, to);
  cuda::check_launch("an update");
}

void pack_fp8(cudaStream_t stream, Rows<float> from, bool transpose, void* to, float* scale) {
  cuda::check(cudaMemsetAsync(scale, 0, sizeof(float), stream), "packing an operand");
  fp8_scale_kernel<<<vector_blocks(from), kThreads, 0, stream>>>(from, scale);
  const MatrixView<const float> source = transpose ? transposed(from) : from;
  convert(stream, source, row_major(static_cast<__nv_fp8_e4m3*>(to), source.rows, source.columns),
          ToFp8{scale});
}

}  // namespace headroom::linear::gpu

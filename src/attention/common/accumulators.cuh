// How the rows of an MMA accumulator leave the registers. `which` is one of the thread's two rows.
#pragma once

#include "attention/common/softmax.cuh"
#include "device/cp_async.cuh"

namespace headroom::attention {

/// Of the thread's own columns.
template <int kCount>
[[nodiscard]] __device__ __forceinline__ bool is_finite_row(const float (&sums)[kCount], int which) {
  float even = 0;
  float odd = 0;
#pragma unroll
  for (int i = 0; i < kCount; i += 4) {
    even += sums[i + 2 * which];
    odd += sums[i + 2 * which + 1];
  }
  return isfinite(even + odd);
}

/// The first `dim` columns, in FP32.
template <int kCount>
__device__ __forceinline__ void store_sums(const float (&sums)[kCount], int which, float* row, int dim) {
#pragma unroll
  for (int column = 0; column < 2 * kCount; column += 8) {
    const float* pair = sums + column / 2 + 2 * which;
    if (column < dim) *reinterpret_cast<float2*>(row + column + column_of_entry(0)) = {pair[0], pair[1]};
  }
}

/// A quad trades its columns, so that each lane stores 16 bytes.
template <class Element, int kCount>
__device__ __forceinline__ void store_row(const float (&sums)[kCount], int which, float factor, Element* row,
                                          int dim) {
  static_assert(kCount % 16 == 0, "a quad stores 32 columns at once");
#pragma unroll
  for (int first = 0; first < 2 * kCount; first += 32) {
    Fragment pairs;
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const float* pair = sums + first / 2 + 4 * part + 2 * which;
      pairs.part[part] = pack<Element>(pair[0] * factor, pair[1] * factor);
    }
    const uint4 chunk = quad_transpose({pairs.part[0], pairs.part[1], pairs.part[2], pairs.part[3]});
    const int column = first + lane_id() % 4 * 8;
    if (column < dim) st_global(row + column, chunk);
  }
}

/// The slow way, for a row that is worked out again. Every lane gets it.
template <class Element>
__device__ __forceinline__ float warp_dot(const Element* left, const Element* right, std::int64_t dim) {
  float sum = 0;
#pragma unroll 1
  for (int column = lane_id(); column < dim; column += kWarpSize)
    sum += static_cast<float>(left[column]) * static_cast<float>(right[column]);
  return warp_sum(sum);
}

}  // namespace headroom::attention

// The tile sits in the registers of one block, every sixteenth row and column to a thread. Only the pivot's
// row and column are shared, and in a symmetric tile they are the same.
#include "linear/dense/cuda/factor/diagonal_tile.hpp"

#include "linear/dense/cuda/convert.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kSide = 16;
constexpr int kEach = kTile / kSide;
constexpr int kThreads = kSide * kSide;

template <bool kSymmetric>
__global__ void __launch_bounds__(kThreads) factor_tile_kernel(Rows tile, int* failed) {
  // Two of each, so that a step needs one barrier.
  __shared__ float pivot_rows[2][kTile];
  __shared__ float pivot_columns[2][kTile];
  const int row = static_cast<int>(threadIdx.x) / kSide;
  const int column = static_cast<int>(threadIdx.x) % kSide;
  float entries[kEach][kEach];
#pragma unroll
  for (int i = 0; i < kEach * kEach; ++i)
    entries[i / kEach][i % kEach] = tile(row + i / kEach * kSide, column + i % kEach * kSide);
  __syncthreads();
#pragma unroll
  for (int group = 0; group < kEach; ++group) {
    for (int k = group * kSide; k < (group + 1) * kSide; ++k) {
      float* u = pivot_rows[k % 2];
      float* l = kSymmetric ? u : pivot_columns[k % 2];
#pragma unroll
      for (int i = group; i < kEach; ++i) {
        if (row == k % kSide) u[column + i * kSide] = entries[group][i];
        if (!kSymmetric && column == k % kSide) l[row + i * kSide] = entries[i][group];
      }
      __syncthreads();
      const float inverse = __fdividef(1, u[k]);
      if (const int j = static_cast<int>(threadIdx.x); j >= k && j < kTile) {
        tile(k, j) = u[j];
        if (j > k) tile(j, k) = l[j] * inverse;
        if (kSymmetric && j == k && !(u[k] > 0)) *failed = 1;
      }
#pragma unroll
      for (int r = group; r < kEach; ++r) {
        const float multiplier = l[row + r * kSide] * inverse;
#pragma unroll
        for (int c = kSymmetric ? r : group; c < kEach; ++c)
          entries[r][c] = fmaf(-multiplier, u[column + c * kSide], entries[r][c]);
      }
    }
  }
}

struct OverPivot {
  Rows tile;
  __device__ float operator()(float entry, Index /*i*/, Index j) const { return entry / tile(j, j); }
};

}  // namespace

void factor_dominant_tile(cudaStream_t stream, Rows tile) {
  factor_tile_kernel<false><<<1, kThreads, 0, stream>>>(tile, nullptr);
  cuda::check_launch("factoring a diagonal tile");
}

void factor_positive_tile(cudaStream_t stream, Rows tile, int* failed) {
  factor_tile_kernel<true><<<1, kThreads, 0, stream>>>(tile, failed);
  cuda::check_launch("factoring a diagonal tile");
}

void mirror_to_lower(cudaStream_t stream, Rows tile, Rows upper, Rows lower) {
  convert(stream, transposed(upper), lower, OverPivot{tile});
}

}  // namespace headroom::linear::gpu

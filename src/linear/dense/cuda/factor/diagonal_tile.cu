// Right-looking LU without pivoting of one 128 x 128 tile, in the registers of one block. Its 16 x 16 threads
// own the rows and columns cyclically, 8 x 8 entries each. Only the pivot's row and column go through shared
// memory, and in a Hermitian tile one is the conjugate of the other.
#include "linear/dense/cuda/factor/diagonal_tile.hpp"

#include "linear/dense/cuda/scalar.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kSide = 16;
constexpr int kEach = kTile / kSide;
constexpr int kThreads = kSide * kSide;

template <bool kSymmetric, class T>
__global__ void __launch_bounds__(kThreads) factor_tile_kernel(Rows<T> tile) {
  // Double-buffered, so that a step needs one barrier.
  __shared__ T pivot_rows[2][kTile];
  __shared__ T pivot_columns[2][kTile];
  const int row = static_cast<int>(threadIdx.x) / kSide;
  const int column = static_cast<int>(threadIdx.x) % kSide;
  T entries[kEach][kEach];
#pragma unroll
  for (int i = 0; i < kEach * kEach; ++i)
    entries[i / kEach][i % kEach] = tile(row + i / kEach * kSide, column + i % kEach * kSide);
  __syncthreads();
#pragma unroll
  for (int group = 0; group < kEach; ++group) {
    for (int k = group * kSide; k < (group + 1) * kSide; ++k) {
      T* u = pivot_rows[k % 2];
      T* l = kSymmetric ? u : pivot_columns[k % 2];
#pragma unroll
      for (int i = group; i < kEach; ++i) {
        if (row == k % kSide) u[column + i * kSide] = entries[group][i];
        if (!kSymmetric && column == k % kSide) l[row + i * kSide] = entries[i][group];
      }
      __syncthreads();
      const T inverse = kSymmetric ? T(reciprocal(real_part(u[k]))) : reciprocal(u[k]);
      const auto multiplier_of = [&](int i) { return (kSymmetric ? conjugate(l[i]) : l[i]) * inverse; };
      if (const int j = static_cast<int>(threadIdx.x); j >= k && j < kTile) {
        tile(k, j) = u[j];
        if (j > k) tile(j, k) = multiplier_of(j);
      }
#pragma unroll
      for (int r = group; r < kEach; ++r) {
        const T multiplier = multiplier_of(row + r * kSide);
#pragma unroll
        for (int c = kSymmetric ? r : group; c < kEach; ++c)
          entries[r][c] = multiply_add(-multiplier, u[column + c * kSide], entries[r][c]);
      }
    }
  }
}

}  // namespace

template <class T>
void factor_diagonal_tile(cudaStream_t stream, Rows<T> tile, bool symmetric) {
  const auto kernel = symmetric ? factor_tile_kernel<true, T> : factor_tile_kernel<false, T>;
  kernel<<<1, kThreads, 0, stream>>>(tile);
  cuda::check_launch("factoring a diagonal tile");
}

template void factor_diagonal_tile(cudaStream_t, Rows<float>, bool);
template void factor_diagonal_tile(cudaStream_t, Rows<double>, bool);
template void factor_diagonal_tile(cudaStream_t, Rows<ComplexFloat>, bool);

}  // namespace headroom::linear::gpu

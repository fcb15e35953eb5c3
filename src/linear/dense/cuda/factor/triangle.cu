// In the solves, the triangle sits in shared memory. A warp owns eight columns of the right-hand side and a
// lane four of their rows, so a finished row reaches the others by a shuffle, with no barrier.
#include "linear/dense/cuda/factor/triangle.hpp"

#include "device/warp.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

using device::kWarpSize;
constexpr int kThreads = 256;
constexpr int kRowsEach = kTile / kWarpSize;
constexpr int kColumnsEach = 8;
constexpr int kBlockColumns = kColumnsEach * kThreads / kWarpSize;

// Zero on and above the diagonal. The spare column keeps the lanes' rows in different banks.
using Triangle = float[kTile][kTile + 1];
using Columns = float[kRowsEach][kColumnsEach];

__device__ Triangle& shared_triangle() {
  extern __shared__ float memory[];
  return *reinterpret_cast<Triangle*>(memory);
}

__device__ int own_row(int r) { return r * kWarpSize + static_cast<int>(threadIdx.x) % kWarpSize; }
__device__ Index own_column() {
  return Index{blockIdx.x} * kBlockColumns + threadIdx.x / kWarpSize * kColumnsEach;
}

// Every load is issued before the first is used: one at a time, they take longer than the solve.
// `place` turns a row and column of the tile into those of the triangle.
template <class Place>
__device__ void load_triangle(Rows tile, Place place) {
  constexpr int kRowsAtOnce = kThreads / kWarpSize;
  const int top = static_cast<int>(threadIdx.x) / kWarpSize;
  const int left = static_cast<int>(threadIdx.x) % kWarpSize * 4;
  float4 quads[kTile / kRowsAtOnce];
#pragma unroll
  for (int s = 0; s < kTile / kRowsAtOnce; ++s) {
    quads[s] =
        __ldg(reinterpret_cast<const float4*>(tile.data + (top + s * kRowsAtOnce) * tile.row_stride + left));
  }
#pragma unroll
  for (int s = 0; s < kTile / kRowsAtOnce; ++s) {
    const float entries[4] = {quads[s].x, quads[s].y, quads[s].z, quads[s].w};
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const int2 to = place(top + s * kRowsAtOnce, left + e);
      shared_triangle()[to.x][to.y] = to.y < to.x ? entries[e] : 0;
    }
  }
  __syncthreads();
}

__device__ void substitute(Columns& x) {
  const Triangle& lower = shared_triangle();
#pragma unroll
  for (int finished = 0; finished < kRowsEach; ++finished) {
#pragma unroll 4
    for (int lane = 0; lane < kWarpSize; ++lane) {
#pragma unroll
      for (int c = 0; c < kColumnsEach; ++c) {
        const float known = __shfl_sync(~0U, x[finished][c], lane);
#pragma unroll
        for (int r = finished; r < kRowsEach; ++r)
          x[r][c] = fmaf(-lower[own_row(r)][finished * kWarpSize + lane], known, x[r][c]);
      }
    }
  }
}

__global__ void __launch_bounds__(kThreads, 2) solve_tile_kernel(Rows tile, Rows rows) {
  alignas(sizeof(float4)) Columns x;
  const auto in_memory = [&](int r) { return reinterpret_cast<float4*>(&rows(own_row(r), own_column())); };
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int q = 0; q < kColumnsEach / 4; ++q) reinterpret_cast<float4*>(x[r])[q] = in_memory(r)[q];
  }
  load_triangle(tile, [](int i, int j) { return int2{i, j}; });
  substitute(x);
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int q = 0; q < kColumnsEach / 4; ++q) in_memory(r)[q] = reinterpret_cast<const float4*>(x[r])[q];
  }
}

// x U = b is U' x' = b', and U' with each row divided by its diagonal is a unit lower triangle.
__global__ void __launch_bounds__(kThreads, 2) solve_from_right_kernel(Rows tile, Rows rows) {
  Columns x;
  float inverses[kRowsEach];
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
    inverses[r] = tile(own_row(r), own_row(r));
#pragma unroll
    for (int c = 0; c < kColumnsEach; ++c) x[r][c] = rows(own_column() + c, own_row(r));
  }
  load_triangle(tile, [](int i, int j) { return int2{j, i}; });
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
    inverses[r] = 1 / inverses[r];
#pragma unroll
    for (int c = 0; c < kColumnsEach; ++c) x[r][c] *= inverses[r];
    for (int k = static_cast<int>(threadIdx.x) / kWarpSize; k < (r + 1) * kWarpSize;
         k += kThreads / kWarpSize)
      shared_triangle()[own_row(r)][k] *= inverses[r];
  }
  __syncthreads();
  substitute(x);
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int c = 0; c < kColumnsEach; ++c) rows(own_column() + c, own_row(r)) = x[r][c];
  }
}

// U, read backwards and with each row divided by its diagonal, is a unit lower triangle too.
__global__ void __launch_bounds__(kThreads) invert_kernel(Rows lu, float* inverses) {
  const bool upper = blockIdx.z == 1;
  const Rows tile = part(lu, Index{blockIdx.y} * kTile, Index{blockIdx.y} * kTile, kTile, kTile);
  const auto place = [&](int i) { return upper ? kTile - 1 - i : i; };
  const auto diagonal = [&](int i) { return upper ? tile(place(i), place(i)) : 1.0F; };
  load_triangle(tile, [&](int i, int j) { return int2{place(i), place(j)}; });
  if (const int i = static_cast<int>(threadIdx.x); upper && i < kTile) {
    const float pivot = diagonal(i);
    for (int k = 0; k < i; ++k) shared_triangle()[i][k] /= pivot;
  }
  __syncthreads();
  Columns x;
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int c = 0; c < kColumnsEach; ++c)
      x[r][c] = own_row(r) == own_column() + c ? 1 / diagonal(own_row(r)) : 0;
  }
  substitute(x);
  const Rows inverse =
      row_major(inverses + Index{blockIdx.z * gridDim.y + blockIdx.y} * kTile * kTile, kTile, kTile);
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int c = 0; c < kColumnsEach; ++c)
      inverse(place(own_row(r)), place(static_cast<int>(own_column()) + c)) = x[r][c];
  }
}

}  // namespace

void prepare_triangle_kernels() {
  constexpr auto kShared = cudaFuncAttributeMaxDynamicSharedMemorySize;
  const auto allow = [](auto* kernel) {
    cuda::check(cudaFuncSetAttribute(kernel, kShared, sizeof(Triangle)), "preparing the triangular solve");
  };
  allow(solve_tile_kernel);
  allow(solve_from_right_kernel);
  allow(invert_kernel);
}

void solve_tile(cudaStream_t stream, Rows tile, Rows x) {
  solve_tile_kernel<<<x.columns / kBlockColumns, kThreads, sizeof(Triangle), stream>>>(tile, x);
  cuda::check_launch("a triangular solve");
}

void solve_tile_from_right(cudaStream_t stream, Rows tile, Rows x) {
  solve_from_right_kernel<<<x.rows / kBlockColumns, kThreads, sizeof(Triangle), stream>>>(tile, x);
  cuda::check_launch("a triangular solve");
}

void invert_diagonal_tiles(cudaStream_t stream, Rows lu, float* inverses) {
  invert_kernel<<<dim3(kTile / kBlockColumns, lu.rows / kTile, 2), kThreads, sizeof(Triangle), stream>>>(
      lu, inverses);
  cuda::check_launch("inverting the diagonal tiles");
}

}  // namespace headroom::linear::gpu

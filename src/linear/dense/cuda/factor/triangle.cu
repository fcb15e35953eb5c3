// TRSM and TRTRI for one 128 x 128 tile, by forward substitution. The triangle sits in shared memory, and a
// block takes 64 columns of the right-hand side. A warp owns eight of them and a warp lane four of their
// rows, so a finished row reaches the others by a shuffle, with no barrier.
#include "linear/dense/cuda/factor/triangle.hpp"

#include "device/warp.cuh"
#include "linear/dense/cuda/scalar.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

using device::kWarpSize;
constexpr int kThreads = 256;
constexpr int kRowsEach = kTile / kWarpSize;
constexpr int kColumnsEach = 8;
constexpr int kBlockColumns = kColumnsEach * kThreads / kWarpSize;

// Zero on and above the diagonal. The spare column keeps the warp lanes' rows in different banks.
template <class T>
using Triangle = T[kTile][kTile + 1];
template <class T>
using Columns = T[kRowsEach][kColumnsEach];

template <class T>
__device__ Triangle<T>& shared_triangle() {
  extern __shared__ float memory[];
  return *reinterpret_cast<Triangle<T>*>(memory);
}

__device__ int own_row(int r) { return r * kWarpSize + static_cast<int>(threadIdx.x) % kWarpSize; }
__device__ Index own_column() {
  return Index{blockIdx.x} * kBlockColumns + threadIdx.x / kWarpSize * kColumnsEach;
}

// All loads are issued before the first is used, since one after another they take longer than the solve.
// `place` turns a row and column of the tile into those of the triangle.
template <class T, class Place>
__device__ void load_triangle(Rows<T> tile, Place place) {
  constexpr int kRowsAtOnce = kThreads / kWarpSize;
  const int top = static_cast<int>(threadIdx.x) / kWarpSize;
  const int left = static_cast<int>(threadIdx.x) % kWarpSize * 4;
  Vec4<T> vectors[kTile / kRowsAtOnce];
#pragma unroll
  for (int s = 0; s < kTile / kRowsAtOnce; ++s) {
    vectors[s] = load_read_only(
        reinterpret_cast<const Vec4<T>*>(tile.data + (top + s * kRowsAtOnce) * tile.row_stride + left));
  }
#pragma unroll
  for (int s = 0; s < kTile / kRowsAtOnce; ++s) {
    const T entries[4] = {vectors[s].x, vectors[s].y, vectors[s].z, vectors[s].w};
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const int2 to = place(top + s * kRowsAtOnce, left + e);
      shared_triangle<T>()[to.x][to.y] = to.y < to.x ? entries[e] : 0;
    }
  }
  __syncthreads();
}

template <class T>
__device__ void substitute(Columns<T>& x) {
  const Triangle<T>& lower = shared_triangle<T>();
#pragma unroll
  for (int finished = 0; finished < kRowsEach; ++finished) {
#pragma unroll 4
    for (int owner = 0; owner < kWarpSize; ++owner) {
#pragma unroll
      for (int c = 0; c < kColumnsEach; ++c) {
        const T known = __shfl_sync(~0U, x[finished][c], owner);
#pragma unroll
        for (int r = finished; r < kRowsEach; ++r)
          x[r][c] = fma(-lower[own_row(r)][finished * kWarpSize + owner], known, x[r][c]);
      }
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2) solve_tile_kernel(Rows<T> tile, Rows<T> rows) {
  alignas(sizeof(Vec4<T>)) Columns<T> x;
  const auto in_memory = [&](int r) { return reinterpret_cast<Vec4<T>*>(&rows(own_row(r), own_column())); };
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int q = 0; q < kColumnsEach / 4; ++q) reinterpret_cast<Vec4<T>*>(x[r])[q] = in_memory(r)[q];
  }
  load_triangle(tile, [](int i, int j) { return int2{i, j}; });
  substitute(x);
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int q = 0; q < kColumnsEach / 4; ++q) in_memory(r)[q] = reinterpret_cast<const Vec4<T>*>(x[r])[q];
  }
}

// x U = b is U' x' = b', and U' with each row divided by its diagonal is a unit lower triangle.
template <class T>
__global__ void __launch_bounds__(kThreads, 2) solve_from_right_kernel(Rows<T> tile, Rows<T> rows) {
  Columns<T> x;
  T inverses[kRowsEach];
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
      shared_triangle<T>()[own_row(r)][k] *= inverses[r];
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
template <class T>
__global__ void __launch_bounds__(kThreads) invert_kernel(Rows<T> lu, T* inverses) {
  const bool upper = blockIdx.z == 1;
  const Rows<T> tile = part(lu, Index{blockIdx.y} * kTile, Index{blockIdx.y} * kTile, kTile, kTile);
  const auto place = [&](int i) { return upper ? kTile - 1 - i : i; };
  const auto diagonal = [&](int i) { return upper ? tile(place(i), place(i)) : T{1}; };
  load_triangle(tile, [&](int i, int j) { return int2{place(i), place(j)}; });
  if (const int i = static_cast<int>(threadIdx.x); upper && i < kTile) {
    const T pivot = diagonal(i);
    for (int k = 0; k < i; ++k) shared_triangle<T>()[i][k] /= pivot;
  }
  __syncthreads();
  Columns<T> x;
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int c = 0; c < kColumnsEach; ++c)
      x[r][c] = own_row(r) == own_column() + c ? 1 / diagonal(own_row(r)) : 0;
  }
  substitute(x);
  const Rows<T> inverse =
      row_major(inverses + Index{blockIdx.z * gridDim.y + blockIdx.y} * kTile * kTile, kTile, kTile);
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
    for (int c = 0; c < kColumnsEach; ++c)
      inverse(place(own_row(r)), place(static_cast<int>(own_column()) + c)) = x[r][c];
  }
}

}  // namespace

template <class T>
void prepare_triangle_kernels() {
  constexpr auto kShared = cudaFuncAttributeMaxDynamicSharedMemorySize;
  const auto allow = [](auto* kernel) {
    cuda::check(cudaFuncSetAttribute(kernel, kShared, sizeof(Triangle<T>)), "preparing the triangular solve");
  };
  allow(solve_tile_kernel<T>);
  allow(solve_from_right_kernel<T>);
  allow(invert_kernel<T>);
}

template <class T>
void solve_tile(cudaStream_t stream, Rows<T> tile, Rows<T> x) {
  solve_tile_kernel<<<x.columns / kBlockColumns, kThreads, sizeof(Triangle<T>), stream>>>(tile, x);
  cuda::check_launch("a triangular solve");
}

template <class T>
void solve_tile_from_right(cudaStream_t stream, Rows<T> tile, Rows<T> x) {
  solve_from_right_kernel<<<x.rows / kBlockColumns, kThreads, sizeof(Triangle<T>), stream>>>(tile, x);
  cuda::check_launch("a triangular solve");
}

template <class T>
void invert_diagonal_tiles(cudaStream_t stream, Rows<T> lu, T* inverses) {
  invert_kernel<<<dim3(kTile / kBlockColumns, lu.rows / kTile, 2), kThreads, sizeof(Triangle<T>), stream>>>(
      lu, inverses);
  cuda::check_launch("inverting the diagonal tiles");
}

template void prepare_triangle_kernels<float>();
template void solve_tile(cudaStream_t, Rows<float>, Rows<float>);
template void solve_tile_from_right(cudaStream_t, Rows<float>, Rows<float>);
template void invert_diagonal_tiles(cudaStream_t, Rows<float>, float*);

}  // namespace headroom::linear::gpu

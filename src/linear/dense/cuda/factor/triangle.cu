// TRSM and TRTRI for one 128 x 128 tile, by forward substitution in groups of eight rows. The triangle sits
// in shared memory, and a block takes one or two right-hand sides for each warp lane. Each warp owns two
// groups, eight apart. In each of 16 stages one warp solves a group and publishes it, and the others subtract
// it from theirs.
#include "linear/dense/cuda/factor/triangle.hpp"

#include "device/warp.cuh"
#include "linear/dense/cuda/scalar.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

using device::kWarpSize;
using device::lane_id;
using device::warp_id;

constexpr int kGroup = 8;
constexpr int kGroups = kTile / kGroup;
constexpr int kWarps = kGroups / 2;
constexpr int kThreads = kWarps * kWarpSize;
static_assert(kTriangleColumns == kWarpSize);

/// How a triangle of the tile is read as a lower one.
enum class Reading : std::uint8_t { kLower, kUpperBackwards, kUpperTransposed };

template <class T>
struct Shared {
  /// The 8 x 8 squares on and below the diagonal, each by columns. So FP64 fits every card.
  alignas(16) T squares[kGroups * (kGroups + 1) / 2][kGroup][kGroup];
  T known[3][kGroup][2][kWarpSize];
  T inverse_diagonal[kTile];

  __device__ T (&square(int row_group, int column_group))
      [kGroup][kGroup] { return squares[row_group * (row_group + 1) / 2 + column_group]; }
};

template <class T, int kEach>
using Columns = T[2][kGroup][kEach];

template <class T>
__device__ Shared<T>& shared_memory() {
  extern __shared__ float4 memory[];
  return *reinterpret_cast<Shared<T>*>(memory);
}

__device__ int own_row(int half, int i) { return (half * kWarps + warp_id()) * kGroup + i; }
template <int kEach>
__device__ Index own_column(int c) {
  return (Index{blockIdx.x} * kEach + c) * kTriangleColumns + lane_id();
}
__device__ int place_of(Reading reading, int i) {
  return reading == Reading::kUpperBackwards ? kTile - 1 - i : i;
}

// All loads are issued before the first is used, since one after another they take longer than the solve. A
// warp takes 8 x 16 entries at a time.
template <class T>
__device__ void load_triangle(Rows<T> tile, Reading reading) {
  constexpr int kSteps = kGroups / 2 + 1;
  Shared<T>& shared = shared_memory<T>();
  const bool is_lower = reading == Reading::kLower;
  // Bands g and 15 - g have nine pairs of squares between them.
  const auto corner_of = [&](int step) {
    const int first_pairs = warp_id() / 2 + 1;
    const int band = step < first_pairs ? warp_id() : kGroups - 1 - warp_id();
    const int pair = step < first_pairs ? step : step - first_pairs;
    const int2 corner{band * kGroup + lane_id() % kGroup, 2 * kGroup * pair + lane_id() / kGroup * 4};
    return is_lower ? corner : int2{kTile - 1 - corner.x, kTile - 4 - corner.y};
  };
  Vec4<T> vectors[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int2 at = corner_of(step);
    vectors[step] = load_vector(tile.data + at.x * tile.row_stride + at.y,
                                [](const float4* from) { return __ldg(from); });
  }
  if (threadIdx.x < kTile) {
    const int i = place_of(reading, static_cast<int>(threadIdx.x));
    shared.inverse_diagonal[threadIdx.x] = reciprocal(tile(i, i));
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const T entries[4] = {vectors[step].x, vectors[step].y, vectors[step].z, vectors[step].w};
    const int2 at = corner_of(step);
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const int i = reading == Reading::kUpperTransposed ? at.y + e : place_of(reading, at.x);
      const int j = reading == Reading::kUpperTransposed ? at.x : place_of(reading, at.y + e);
      if (j < i) shared.square(i / kGroup, j / kGroup)[j % kGroup][i % kGroup] = entries[e];
    }
  }
  __syncthreads();
}

template <int kEach, class T>
__device__ __forceinline__ void subtract_group(const T (&square)[kGroup][kGroup],
                                               const T (*known)[2][kWarpSize], T (&x)[kGroup][kEach]) {
#pragma unroll
  for (int k = 0; k < kGroup; ++k) {
#pragma unroll
    for (int c = 0; c < kEach; ++c) {
      const T factor = -known[k][c][lane_id()];
#pragma unroll
      for (int i = 0; i < kGroup; ++i) x[i][c] = multiply_add(square[k][i], factor, x[i][c]);
    }
  }
}

template <int kEach, class T>
__device__ __forceinline__ void solve_group(int group, bool is_unit, T (&x)[kGroup][kEach]) {
  Shared<T>& shared = shared_memory<T>();
#pragma unroll
  for (int k = 0; k < kGroup; ++k) {
#pragma unroll
    for (int c = 0; c < kEach; ++c) {
      if (!is_unit) x[k][c] = x[k][c] * shared.inverse_diagonal[group * kGroup + k];
#pragma unroll
      for (int i = k + 1; i < kGroup; ++i)
        x[i][c] = multiply_add(-shared.square(group, group)[k][i], x[k][c], x[i][c]);
    }
  }
#pragma unroll
  for (int at = 0; at < kGroup * kEach; ++at)
    shared.known[group % 3][at / kEach][at % kEach][lane_id()] = x[at / kEach][at % kEach];
}

// The next owner solves its group before it turns to its second, and so reads the last one a stage late.
template <int kEach, class T>
__device__ __forceinline__ void substitute(Columns<T, kEach>& x, bool is_unit) {
  Shared<T>& shared = shared_memory<T>();
  const auto subtract = [&](int half, int group) {
    subtract_group(shared.square(half * kWarps + warp_id(), group), shared.known[group % 3], x[half]);
  };
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll 1
    for (int owner = 0; owner < kWarps; ++owner) {
      const int group = half * kWarps + owner;
      if (warp_id() == owner) solve_group(group, is_unit, x[half]);
      __syncthreads();
      if (warp_id() > owner) subtract(half, group);
      if (half == 1) continue;
      const int end = warp_id() == owner + 1 ? group : group + 1;
#pragma unroll 1
      for (int earlier = warp_id() == owner && owner > 0 ? group - 1 : group; earlier < end; ++earlier)
        subtract(1, earlier);
    }
  }
}

template <int kEach>
__device__ void for_own_entries(auto visit) {
#pragma unroll
  for (int at = 0; at < 2 * kGroup * kEach; ++at) {
    const int half = at / kEach / kGroup;
    const int i = at / kEach % kGroup;
    visit(half, i, at % kEach, own_row(half, i), own_column<kEach>(at % kEach));
  }
}

/// `rows` may have any strides. The mirror is optional.
template <class T, int kEach>
__global__ void __launch_bounds__(kThreads, 2)
    solve_tile_kernel(Rows<T> tile, Reading reading, Rows<T> rows, Rows<T> mirror) {
  Columns<T, kEach> x;
  // Two columns of wide scalars leave no registers for the triangle's loads.
  constexpr bool kLoadsLast = sizeof(x) > 128;
  if (kLoadsLast) load_triangle(tile, reading);
  for_own_entries<kEach>([&](int half, int i, int c, int row, Index column) {
    x[half][i][c] = rows(place_of(reading, row), column);
  });
  if (!kLoadsLast) load_triangle(tile, reading);
  substitute(x, reading == Reading::kLower);
  for_own_entries<kEach>([&](int half, int i, int c, int row, Index column) {
    rows(place_of(reading, row), column) = x[half][i][c];
  });
  if (mirror.data == nullptr) return;
  for_own_entries<kEach>([&](int half, int i, int c, int row, Index column) {
    if (i % 4 != 0) return;
    const auto multiplier = [&](int next) {
      return conjugate(x[half][(i + next) % kGroup][c]) *
             T(real_part(shared_memory<T>().inverse_diagonal[row + next]));
    };
    *reinterpret_cast<Vec4<T>*>(mirror.data + column * mirror.row_stride + row) = {
        multiplier(0), multiplier(1), multiplier(2), multiplier(3)};
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2) invert_kernel(Rows<T> lu, T* inverses, float* growth) {
  const bool upper = blockIdx.z == 1;
  const Reading reading = upper ? Reading::kUpperBackwards : Reading::kLower;
  const Rows<T> tile = part(lu, Index{blockIdx.y} * kTile, Index{blockIdx.y} * kTile, kTile, kTile);
  const int place = place_of(reading, static_cast<int>(own_column<1>(0)));
  Columns<T, 1> x;
  for_own_entries<1>(
      [&](int half, int i, int c, int row, Index column) { x[half][i][c] = row == column ? T{1} : T{}; });
  load_triangle(tile, reading);
  substitute(x, !upper);
  T* inverse = inverses + Index{blockIdx.z * gridDim.y + blockIdx.y} * kTile * kTile;
  const T pivot = upper ? tile(place, place) : T{1};
  unsigned largest = 0;
  for_own_entries<1>([&](int half, int i, int c, int row, Index /*column*/) {
    inverse[place_of(reading, row) * kTile + place] = x[half][i][c];
    largest = max(largest, pivot_key(static_cast<float>(magnitude(x[half][i][c] * pivot))));
  });
  largest = __reduce_max_sync(~0U, largest);
  if (lane_id() == 0) atomicMax(reinterpret_cast<unsigned*>(growth), largest);
}

// Two columns a thread halve the reads of the triangle, and one ends sooner.
template <class T>
void solve(cudaStream_t stream, Rows<T> tile, Reading reading, Rows<T> x, Rows<T> mirror = {}) {
  constexpr Index kFewestPairedColumns = 4096;
  const int each = x.columns >= kFewestPairedColumns && x.columns % (2 * kTriangleColumns) == 0 ? 2 : 1;
  const auto kernel = each == 1 ? solve_tile_kernel<T, 1> : solve_tile_kernel<T, 2>;
  kernel<<<x.columns / kTriangleColumns / each, kThreads, sizeof(Shared<T>), stream>>>(tile, reading, x,
                                                                                       mirror);
  cuda::check_launch("a triangular solve");
}

}  // namespace

template <class T>
void prepare_triangle_kernels() {
  for (const auto kernel : {solve_tile_kernel<T, 1>, solve_tile_kernel<T, 2>})
    cuda::allow_shared_bytes(reinterpret_cast<const void*>(kernel), sizeof(Shared<T>));
  cuda::allow_shared_bytes(reinterpret_cast<const void*>(invert_kernel<T>), sizeof(Shared<T>));
}

template <class T>
void solve_tile(cudaStream_t stream, Rows<T> tile, Triangle triangle, Rows<T> x) {
  solve(stream, tile, triangle == Triangle::kLower ? Reading::kLower : Reading::kUpperBackwards, x);
}

template <class T>
void solve_tile_and_mirror(cudaStream_t stream, Rows<T> tile, Rows<T> x, Rows<T> lower) {
  solve(stream, tile, Reading::kLower, x, lower);
}

// x U = b is U' x' = b'.
template <class T>
void solve_tile_from_right(cudaStream_t stream, Rows<T> tile, Rows<T> x) {
  solve(stream, tile, Reading::kUpperTransposed, transposed(x));
}

template <class T>
void invert_diagonal_tiles(cudaStream_t stream, Rows<T> lu, T* inverses, float* growth) {
  cuda::check(cudaMemsetAsync(growth, 0, sizeof(float), stream), "inverting the diagonal tiles");
  invert_kernel<<<dim3(kTile / kTriangleColumns, lu.rows / kTile, 2), kThreads, sizeof(Shared<T>), stream>>>(
      lu, inverses, growth);
  cuda::check_launch("inverting the diagonal tiles");
}

template void prepare_triangle_kernels<float>();
template void solve_tile(cudaStream_t, Rows<float>, Triangle, Rows<float>);
template void solve_tile_and_mirror(cudaStream_t, Rows<float>, Rows<float>, Rows<float>);
template void solve_tile_from_right(cudaStream_t, Rows<float>, Rows<float>);
template void invert_diagonal_tiles(cudaStream_t, Rows<float>, float*, float*);
template void prepare_triangle_kernels<double>();
template void solve_tile(cudaStream_t, Rows<double>, Triangle, Rows<double>);
template void solve_tile_and_mirror(cudaStream_t, Rows<double>, Rows<double>, Rows<double>);
template void solve_tile_from_right(cudaStream_t, Rows<double>, Rows<double>);
template void invert_diagonal_tiles(cudaStream_t, Rows<double>, double*, float*);
template void prepare_triangle_kernels<ComplexFloat>();
template void solve_tile(cudaStream_t, Rows<ComplexFloat>, Triangle, Rows<ComplexFloat>);
template void solve_tile_and_mirror(cudaStream_t, Rows<ComplexFloat>, Rows<ComplexFloat>, Rows<ComplexFloat>);
template void solve_tile_from_right(cudaStream_t, Rows<ComplexFloat>, Rows<ComplexFloat>);
template void invert_diagonal_tiles(cudaStream_t, Rows<ComplexFloat>, ComplexFloat*, float*);

}  // namespace headroom::linear::gpu

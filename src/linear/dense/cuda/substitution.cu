// A synchronization-free blocked TRSV, with one launch for each triangle. A block owns one row of 128 x 128
// tiles and streams through it, using each part of x as soon as its owner has published it. It gets its own
// part by multiplying with the inverse of the diagonal tile.
//
// Blocks take their rows from an atomic counter, so a block waits only for blocks that are already running. x
// starts as a NaN that arithmetic never produces, so a value is its own ready flag and no fence is needed.
#include "linear/dense/cuda/substitution.hpp"

#include "device/warp.cuh"
#include "linear/dense/cuda/scalar.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

using device::kWarpSize;
constexpr int kThreads = 512;
constexpr int kRowsEach = kTile * kWarpSize / kThreads;
constexpr int kSums = kRowsEach * kSubstitutionWidth;
constexpr int kUnwrittenByte = 0xff;
constexpr int kUnwritten = -1;
static_assert(kSums * 2 == kWarpSize, "the reduction leaves one sum in each pair of warp lanes");

/// A warp's eight rows of a tile. Each warp lane holds four columns.
template <class T>
struct Slice {
  Vec4<T> rows[kRowsEach];
};

template <class T>
__device__ Slice<T> load_slice(const T* tile, Index row_stride) {
  Slice<T> slice;
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
    const T* row = tile + (threadIdx.x / kWarpSize * kRowsEach + r) * row_stride;
    slice.rows[r] = __ldcs(reinterpret_cast<const Vec4<T>*>(row) + threadIdx.x % kWarpSize);
  }
  return slice;
}

template <class T>
__device__ void accumulate(const Slice<T>& slice, const T (&x)[kSubstitutionWidth][kTile], T (&sums)[kSums]) {
#pragma unroll
  for (int k = 0; k < kSubstitutionWidth; ++k) {
    const Vec4<T> v = reinterpret_cast<const Vec4<T>*>(x[k])[threadIdx.x % kWarpSize];
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      const Vec4<T> a = slice.rows[r];
      sums[k * kRowsEach + r] += a.x * v.x + a.y * v.y + a.z * v.z + a.w * v.w;
    }
  }
}

// Each exchange halves the sums that a thread keeps. Warp lanes 2i and 2i + 1 end with the total of sum i.
template <class T>
__device__ T warp_reduce_scatter(T (&sums)[kSums]) {
#pragma unroll
  for (int kept = kSums / 2; kept >= 1; kept /= 2) {
    const bool upper = (threadIdx.x & (2U * kept)) != 0;
#pragma unroll
    for (int i = 0; i < kept; ++i) {
      const T given = upper ? sums[i] : sums[i + kept];
      sums[i] = (upper ? sums[i + kept] : sums[i]) + __shfl_xor_sync(~0U, given, 2 * kept);
    }
  }
  return sums[0] + __shfl_xor_sync(~0U, sums[0], 1);
}

template <class T>
__device__ T spin_wait(const T* place) {
  static_assert(sizeof(T) == sizeof(int), "the ready flag is a pattern of 32 bits");
  int bits = kUnwritten;
  while (bits == kUnwritten) bits = *reinterpret_cast<const volatile int*>(place);
  return __int_as_float(bits);
}

template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    substitute_kernel(Rows<T> lu, bool upper, const T* inverses, const T* b, T* x, int* last_ticket) {
  __shared__ int ticket;
  __shared__ __align__(16) T known[2][kSubstitutionWidth][kTile];
  if (threadIdx.x == 0) ticket = atomicAdd(last_ticket, 1) + 1;
  __syncthreads();
  const int turn = ticket;
  const auto start_of = [&](int step) {
    return Index{upper ? static_cast<int>(gridDim.x) - 1 - step : step} * kTile;
  };
  const Index top = start_of(turn);
  const auto slice_at = [&](int step) {
    return step < turn ? load_slice(&lu(top, start_of(step)), lu.row_stride)
                       : load_slice(inverses + top * kTile, kTile);
  };
  const int sum_index = static_cast<int>(threadIdx.x) % kWarpSize / 2;
  const int own_k = sum_index / kRowsEach;
  const int own_row = static_cast<int>(threadIdx.x) / kWarpSize * kRowsEach + sum_index % kRowsEach;
  const T right_side = b[own_k * lu.rows + top + own_row];

  T sums[kSums] = {};
  Slice<T> slice = slice_at(0);
  for (int step = 0; step < turn; ++step) {
    const Slice<T> next = slice_at(step + 1);
    if (const unsigned k = threadIdx.x / kTile; k < kSubstitutionWidth) {
      known[step % 2][k][threadIdx.x % kTile] =
          spin_wait(x + k * lu.rows + start_of(step) + threadIdx.x % kTile);
    }
    __syncthreads();
    accumulate(slice, known[step % 2], sums);
    slice = next;
  }
  const T remainder = right_side - warp_reduce_scatter(sums);
  if (threadIdx.x % 2 == 0) known[turn % 2][own_k][own_row] = remainder;
  __syncthreads();
  T products[kSums] = {};
  accumulate(slice, known[turn % 2], products);
  const T solved = warp_reduce_scatter(products);
  if (threadIdx.x % 2 == 0) *static_cast<volatile T*>(x + own_k * lu.rows + top + own_row) = solved;
}

}  // namespace

template <class T>
const T* substitute(cudaStream_t stream, Rows<T> lu, const T* inverses, const T* b, T* scratch) {
  const Index n = lu.rows;
  T* y = scratch;
  T* x = y + kSubstitutionWidth * n;
  auto* tickets = reinterpret_cast<int*>(x + kSubstitutionWidth * n);
  cuda::check(cudaMemsetAsync(scratch, kUnwrittenByte, substitution_scratch_size(n) * sizeof(T), stream),
              "a substitution");
  substitute_kernel<<<n / kTile, kThreads, 0, stream>>>(lu, false, inverses, b, y, tickets);
  substitute_kernel<<<n / kTile, kThreads, 0, stream>>>(lu, true, inverses + n * kTile, y, x, tickets + 1);
  cuda::check_launch("a substitution");
  return x;
}

template const float* substitute(cudaStream_t, Rows<float>, const float*, const float*, float*);

}  // namespace headroom::linear::gpu

// A synchronization-free blocked TRSV, with one launch for each triangle. A block owns one row of 128 x 128
// tiles and streams through it, using each part of x as soon as its owner has published it. It gets its own
// part by multiplying with the inverse of the diagonal tile.
//
// Blocks take their rows from an atomic counter, so a block waits only for blocks that are already running. x
// starts as a NaN that is never published, so a value is its own ready flag and no fence is needed.
#include "linear/dense/cuda/substitution.hpp"

#include <cuda/atomic>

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
static_assert(kSums * 2 == kWarpSize, "the reduction leaves one sum in each pair of warp lanes");

/// A warp's eight rows of a tile. Each warp lane holds four columns.
template <class T>
struct Slice {
  Vec4<T> rows[kRowsEach];
};

template <class T>
__device__ Slice<T> load_slice(const T* tile, Index row_stride) {
  Slice<T> slice;
  const T* row = tile + threadIdx.x / kWarpSize * kRowsEach * row_stride;
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r, row += row_stride) {
    slice.rows[r] =
        load_vector(row + threadIdx.x % kWarpSize * 4, [](const float4* at) { return __ldcs(at); });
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
      T& sum = sums[k * kRowsEach + r];
      sum =
          multiply_add(a.x, v.x, multiply_add(a.y, v.y, multiply_add(a.z, v.z, multiply_add(a.w, v.w, sum))));
    }
  }
}

/// An entry is published by one store.
template <class T>
using Bits = std::conditional_t<sizeof(T) == sizeof(int), int, long long>;
template <class T>
using Shared = ::cuda::atomic_ref<Bits<T>, ::cuda::thread_scope_device>;

template <class T>
__device__ T spin_wait(T* place) {
  Bits<T> bits = -1;
  while (bits == -1) bits = Shared<T>(*reinterpret_cast<Bits<T>*>(place)).load(::cuda::memory_order_relaxed);
  T value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T>
__device__ void publish(T* place, T value) {
  Bits<T> bits = 0;
  memcpy(&bits, &value, sizeof(T));
  // FP64 arithmetic passes on the bits of a NaN, so the flag's own pattern gives way to another NaN.
  Shared<T>(*reinterpret_cast<Bits<T>*>(place)).store(bits == -1 ? -2 : bits, ::cuda::memory_order_relaxed);
}

/// Only FP32 has the registers to load a slice ahead. Other types keep the inverse in shared memory, where
/// each thread has a slot unless its slice is all zeros.
template <class T>
constexpr bool kLoadsAhead = sizeof(T) == sizeof(float);
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kSlots = kWarps * (kWarps + 1);

__device__ int slot_of(bool upper) {
  const int thread = static_cast<int>(upper ? kThreads - 1 - threadIdx.x : threadIdx.x);
  const int warp = thread / kWarpSize;
  return thread % kWarpSize < 2 * (warp + 1) ? warp * (warp + 1) + thread % kWarpSize : -1;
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
  const auto tile_at = [&](int step) { return load_slice(&lu(top, start_of(step)), lu.row_stride); };
  const auto inverse = [&] { return load_slice(inverses + top * kTile, kTile); };
  const int sum_index = static_cast<int>(threadIdx.x) % kWarpSize / 2;
  const int own_k = sum_index / kRowsEach;
  const int own_row = static_cast<int>(threadIdx.x) / kWarpSize * kRowsEach + sum_index % kRowsEach;
  const T right_side = b[own_k * lu.rows + top + own_row];

  const auto await = [&](int step) {
    if (const unsigned k = threadIdx.x / kTile; k < kSubstitutionWidth)
      known[step % 2][k][threadIdx.x % kTile] =
          spin_wait(x + k * lu.rows + start_of(step) + threadIdx.x % kTile);
    __syncthreads();
  };
  T sums[kSums] = {};
  Slice<T> slice;
  if constexpr (kLoadsAhead<T>) {
    slice = turn == 0 ? inverse() : tile_at(0);
    for (int step = 0; step < turn; ++step) {
      const Slice<T> next = step + 1 < turn ? tile_at(step + 1) : inverse();
      await(step);
      accumulate(slice, known[step % 2], sums);
      slice = next;
    }
  } else {
    extern __shared__ float4 memory[];
    auto* kept = reinterpret_cast<Vec4<T>*>(memory);
    if (const int slot = slot_of(upper); slot >= 0) {
      slice = inverse();
#pragma unroll
      for (int r = 0; r < kRowsEach; ++r) kept[r * kSlots + slot] = slice.rows[r];
    }
#pragma unroll 1
    for (int step = 0; step < turn; ++step) {
      slice = tile_at(step);
      await(step);
      accumulate(slice, known[step % 2], sums);
    }
    const int slot = slot_of(upper);
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) slice.rows[r] = slot < 0 ? Vec4<T>{} : kept[r * kSlots + slot];
  }
  const T remainder = right_side - warp_reduce_scatter(sums);
  if (threadIdx.x % 2 == 0) known[turn % 2][own_k][own_row] = remainder;
  __syncthreads();
  T products[kSums] = {};
  accumulate(slice, known[turn % 2], products);
  const T solved = warp_reduce_scatter(products);
  if (threadIdx.x % 2 == 0) publish(x + own_k * lu.rows + top + own_row, solved);
}

}  // namespace

template <class T>
T* substitute(cudaStream_t stream, Rows<T> lu, const T* inverses, const T* b, T* scratch) {
  const Index n = lu.rows;
  T* y = scratch;
  T* x = y + kSubstitutionWidth * n;
  auto* tickets = reinterpret_cast<int*>(x + kSubstitutionWidth * n);
  cuda::check(cudaMemsetAsync(scratch, kUnwrittenByte, substitution_scratch_size(n) * sizeof(T), stream),
              "a substitution");
  constexpr int kBytes = kLoadsAhead<T> ? 0 : kRowsEach * kSlots * sizeof(Vec4<T>);
  if (kBytes > 0) cuda::allow_shared_bytes(reinterpret_cast<const void*>(substitute_kernel<T>), kBytes);
  substitute_kernel<<<n / kTile, kThreads, kBytes, stream>>>(lu, false, inverses, b, y, tickets);
  substitute_kernel<<<n / kTile, kThreads, kBytes, stream>>>(lu, true, inverses + n * kTile, y, x,
                                                             tickets + 1);
  cuda::check_launch("a substitution");
  return x;
}

template float* substitute(cudaStream_t, Rows<float>, const float*, const float*, float*);
template double* substitute(cudaStream_t, Rows<double>, const double*, const double*, double*);
template ComplexFloat* substitute(cudaStream_t, Rows<ComplexFloat>, const ComplexFloat*, const ComplexFloat*,
                                  ComplexFloat*);

}  // namespace headroom::linear::gpu

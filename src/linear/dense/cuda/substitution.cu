// One launch a triangle. A block owns one row of tiles and streams through it, using each part of x as soon
// as the block that owns it has published it; its own part is a product with the diagonal tile's inverse.
//
// Blocks take their rows by ticket, so a block waits only for blocks that are already running. x starts as a
// NaN that arithmetic never produces, so a value is its own ready flag and no fence is needed.
#include "linear/dense/cuda/substitution.hpp"

#include "device/warp.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

using device::kWarpSize;
constexpr int kThreads = 512;
constexpr int kRowsEach = kTile * kWarpSize / kThreads;
constexpr int kSums = kRowsEach * kSubstitutionWidth;
constexpr int kUnwrittenByte = 0xff;
constexpr int kUnwritten = -1;
static_assert(kSums * 2 == kWarpSize, "the reduction leaves one sum in each pair of lanes");

/// A warp's eight rows of a tile, four columns a lane.
struct Slice {
  float4 rows[kRowsEach];
};

__device__ Slice load_slice(const float* tile, Index row_stride) {
  Slice slice;
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
    const float* row = tile + (threadIdx.x / kWarpSize * kRowsEach + r) * row_stride;
    slice.rows[r] = __ldcs(reinterpret_cast<const float4*>(row) + threadIdx.x % kWarpSize);
  }
  return slice;
}

__device__ void accumulate(const Slice& slice, const float (&x)[kSubstitutionWidth][kTile],
                           float (&sums)[kSums]) {
#pragma unroll
  for (int k = 0; k < kSubstitutionWidth; ++k) {
    const float4 v = reinterpret_cast<const float4*>(x[k])[threadIdx.x % kWarpSize];
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      const float4 a = slice.rows[r];
      sums[k * kRowsEach + r] += a.x * v.x + a.y * v.y + a.z * v.z + a.w * v.w;
    }
  }
}

// Each exchange halves the sums that a lane keeps. Lanes 2i and 2i + 1 end with the total of sum i.
__device__ float total_across_warp(float (&sums)[kSums]) {
#pragma unroll
  for (int kept = kSums / 2; kept >= 1; kept /= 2) {
    const bool upper = (threadIdx.x & (2U * kept)) != 0;
#pragma unroll
    for (int i = 0; i < kept; ++i) {
      const float given = upper ? sums[i] : sums[i + kept];
      sums[i] = (upper ? sums[i + kept] : sums[i]) + __shfl_xor_sync(~0U, given, 2 * kept);
    }
  }
  return sums[0] + __shfl_xor_sync(~0U, sums[0], 1);
}

__device__ float await(const float* place) {
  int bits = kUnwritten;
  while (bits == kUnwritten) bits = *reinterpret_cast<const volatile int*>(place);
  return __int_as_float(bits);
}

__global__ void __launch_bounds__(kThreads, 1) substitute_kernel(Rows lu, bool upper, const float* inverses,
                                                                 const float* b, float* x, int* last_ticket) {
  __shared__ int ticket;
  __shared__ __align__(16) float known[2][kSubstitutionWidth][kTile];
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
  const float right_side = b[own_k * lu.rows + top + own_row];

  float sums[kSums] = {};
  Slice slice = slice_at(0);
  for (int step = 0; step < turn; ++step) {
    const Slice next = slice_at(step + 1);
    if (const unsigned k = threadIdx.x / kTile; k < kSubstitutionWidth) {
      known[step % 2][k][threadIdx.x % kTile] = await(x + k * lu.rows + start_of(step) + threadIdx.x % kTile);
    }
    __syncthreads();
    accumulate(slice, known[step % 2], sums);
    slice = next;
  }
  const float remainder = right_side - total_across_warp(sums);
  if (threadIdx.x % 2 == 0) known[turn % 2][own_k][own_row] = remainder;
  __syncthreads();
  float products[kSums] = {};
  accumulate(slice, known[turn % 2], products);
  const float solved = total_across_warp(products);
  if (threadIdx.x % 2 == 0) *static_cast<volatile float*>(x + own_k * lu.rows + top + own_row) = solved;
}

}  // namespace

const float* substitute(cudaStream_t stream, Rows lu, const float* inverses, const float* b, float* scratch) {
  const Index n = lu.rows;
  float* y = scratch;
  float* x = y + kSubstitutionWidth * n;
  auto* tickets = reinterpret_cast<int*>(x + kSubstitutionWidth * n);
  cuda::check(cudaMemsetAsync(scratch, kUnwrittenByte, substitution_scratch_size(n) * sizeof(float), stream),
              "a substitution");
  substitute_kernel<<<n / kTile, kThreads, 0, stream>>>(lu, false, inverses, b, y, tickets);
  substitute_kernel<<<n / kTile, kThreads, 0, stream>>>(lu, true, inverses + n * kTile, y, x, tickets + 1);
  cuda::check_launch("a substitution");
  return x;
}

}  // namespace headroom::linear::gpu

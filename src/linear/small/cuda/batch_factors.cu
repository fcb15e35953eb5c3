// Right-looking LU of many matrices, with two launches for each panel. One block factors a system's panel in
// its registers, a thread owning 1, 2 or 4 rows of 32, 16 or 8 columns, and solves for the rows of U beside
// it. The rest is updated in tiles of 64 x 64. No row is ever swapped: both kernels find rows through
// `order`.
#include "linear/small/cuda/batch.hpp"
#include "linear/small/cuda/bits.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::small {
namespace {

constexpr int kPanelThreads = 512;
constexpr int kPanelWarps = kPanelThreads / kWarpSize;

__device__ int lane_with_largest(unsigned key) {
  return __ffs(static_cast<int>(__ballot_sync(kFullMask, key == __reduce_max_sync(kFullMask, key)))) - 1;
}

template <int kWidth>
struct alignas(16) Candidate {
  double row[kWidth];
  double inverse;
  unsigned key;  ///< The top bits of the magnitude, plus one. It is 0 where there is no candidate.
  int position;
};

template <int kWidth>
struct PanelShared {
  Candidate<kWidth> candidates[2][kPanelWarps];  ///< Double-buffered, so that a column needs one barrier.
  alignas(16) double top[kWidth][kWidth];
  int top_rows[kWidth];
  double2 stage[kPanelWarps][kWarpSize][5];  ///< Only the block's own warps have memory here.
};

/// Publishes the warp's row with the largest entry in column k.
template <int kRowsEach, int kWidth>
__device__ __forceinline__ void offer_pivot(const double (&values)[kRowsEach][kWidth],
                                            const int (&positions)[kRowsEach], int k,
                                            Candidate<kWidth>& own) {
  unsigned key = 0;
  int best = 0;
  double entry = 1;
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
    const unsigned size = positions[r] >= k ? static_cast<unsigned>(bits_of(values[r][k]) >> 32U) + 1 : 0;
    best = size > key ? r : best;
    entry = size > key ? values[r][k] : entry;
    key = max(key, size);
  }
  // Every thread divides, since that hides behind the search.
  const double inverse = __drcp_rn(entry);
  if (device::lane_id() == lane_with_largest(key)) {
    own.inverse = inverse;
    own.key = key;
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      if (r != best) continue;
      own.position = positions[r];
#pragma unroll
      for (int j = k + 1; j < kWidth; ++j) own.row[j] = values[r][j];
    }
  }
}

template <int kRowsEach>
__global__ void __launch_bounds__(kPanelThreads)
    factor_panel(const __grid_constant__ Batch batch, int first) {
  constexpr int kWidth = kTile / kRowsEach;
  extern __shared__ double2 memory[];
  auto& shared = *reinterpret_cast<PanelShared<kWidth>*>(memory);
  double* lu = batch.lu(blockIdx.x) + first;
  int* order = batch.order(blockIdx.x) + first;
  const int height = batch.n - first;
  const auto threads = static_cast<int>(blockDim.x);

  alignas(16) double values[kRowsEach][kWidth];
  int positions[kRowsEach];
  int rows[kRowsEach];
#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
    const int position = r * threads + static_cast<int>(threadIdx.x);
    positions[r] = position < height ? position : -1;
    rows[r] = order[position < height ? position : 0];
  }
  // Four lanes move 64 bytes of a row. A lane on its own row would touch a cache line for every 16.
  const auto for_pairs = [&](auto visit) {
#pragma unroll
    for (int at = 0; at < kRowsEach * kWidth / 2; ++at)
      visit(at / (kWidth / 2), at % (kWidth / 2) / 4 * 8, at % 4);
  };
  const auto staged_lane = [](int step) { return step * 8 + device::lane_id() / 4; };
  const auto in_memory = [&](int r, int left, int step) {
    return reinterpret_cast<double2*>(
               lu + __shfl_sync(kFullMask, rows[r], staged_lane(step)) * batch.width() + left) +
           device::lane_id() % 4;
  };
  const auto pair_of = [&](int r, int left, int step) -> double2& {
    return reinterpret_cast<double2&>(values[r][left + 2 * step]);
  };
  const auto transpose = [&](int r, int left, bool to_rows) {
    auto& own = shared.stage[device::warp_id()];
    __syncwarp();
#pragma unroll
    for (int step = 0; step < 4; ++step)
      (to_rows ? own[staged_lane(step)][device::lane_id() % 4] : own[device::lane_id()][step]) =
          pair_of(r, left, step);
    __syncwarp();
#pragma unroll
    for (int step = 0; step < 4; ++step)
      pair_of(r, left, step) =
          to_rows ? own[device::lane_id()][step] : own[staged_lane(step)][device::lane_id() % 4];
  };
  for_pairs([&](int r, int left, int step) { pair_of(r, left, step) = *in_memory(r, left, step); });
  for_pairs([&](int r, int left, int step) {
    if (step == 0) transpose(r, left, true);
  });

#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    offer_pivot(values, positions, k, shared.candidates[k % 2][device::warp_id()]);
    __syncthreads();
    const bool has_warp = device::lane_id() < threads / kWarpSize;
    const Candidate<kWidth>& pivot =
        shared.candidates[k % 2]
                         [lane_with_largest(has_warp ? shared.candidates[k % 2][device::lane_id()].key : 0)];
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      positions[r] = positions[r] == pivot.position ? k : positions[r] == k ? pivot.position : positions[r];
      const double multiplier = positions[r] > k ? values[r][k] * pivot.inverse : 0;
      if (positions[r] > k) values[r][k] = multiplier;
#pragma unroll
      for (int j = k + 1; j < kWidth; ++j) values[r][j] = fma(-multiplier, pivot.row[j], values[r][j]);
    }
  }

#pragma unroll
  for (int r = 0; r < kRowsEach; ++r) {
    if (positions[r] < 0) continue;
    order[positions[r]] = rows[r];
    if (positions[r] >= kWidth) continue;
    shared.top_rows[positions[r]] = rows[r];
#pragma unroll
    for (int j = 0; j < kWidth; ++j) shared.top[positions[r]][j] = values[r][j];
  }
  for_pairs([&](int r, int left, int step) {
    if (step == 0) transpose(r, left, false);
    double2* place = in_memory(r, left, step);
    if (r * threads + device::warp_id() * kWarpSize + staged_lane(step) < height)
      *place = pair_of(r, left, step);
  });
  __syncthreads();
#pragma unroll 1
  for (int column = kWidth + static_cast<int>(threadIdx.x); column < height + batch.riders;
       column += threads) {
    double x[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) x[i] = lu[shared.top_rows[i] * batch.width() + column];
#pragma unroll
    for (int i = 1; i < kWidth; ++i) {
#pragma unroll
      for (int k = 0; k < i; ++k) x[i] = fma(-shared.top[i][k], x[k], x[i]);
      lu[shared.top_rows[i] * batch.width() + column] = x[i];
      // Otherwise the compiler keeps the whole triangle in registers, for the next column.
      asm volatile("" ::: "memory");
    }
  }
}

constexpr int kUpdateSide = 64;
constexpr int kUpdateThreads = 256;

/// A thread owns four rows, and a pair of columns in each half of the tile.
template <int kDepth>
__global__ void __launch_bounds__(kUpdateThreads)
    update_rest(const __grid_constant__ Batch batch, int first) {
  constexpr int kPairs = kUpdateSide / 2;
  __shared__ double2 lower[kUpdateSide][kDepth / 2 + 1];
  __shared__ double2 upper[kDepth][kPairs];
  double* lu = batch.lu(blockIdx.z);
  const int* order = batch.order(blockIdx.z);
  const int n = batch.n;
  const int width = batch.width();
  const int top = first + kDepth + static_cast<int>(blockIdx.y) * kUpdateSide;
  const int left = first + kDepth + static_cast<int>(blockIdx.x) * kUpdateSide;
  const auto thread = static_cast<int>(threadIdx.x);
  const auto pair_at = [&](int i, int j) { return reinterpret_cast<double2*>(lu + order[i] * width + j); };
  const int own_row = thread / 16 * 4;
  const int own_pair = thread % 16;

  double2* places[4];
  double2 sums[4][2];
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    places[r] = pair_at(min(top + own_row + r, n - 1), left) + own_pair;
#pragma unroll
    for (int half = 0; half < 2; ++half)
      sums[r][half] = left + 2 * (own_pair + 16 * half) < width ? places[r][16 * half] : double2{};
  }
#pragma unroll
  for (int at = thread; at < kDepth * kPairs; at += kUpdateThreads) {
    lower[at / (kDepth / 2)][at % (kDepth / 2)] =
        *pair_at(min(top + at / (kDepth / 2), n - 1), first + at % (kDepth / 2) * 2);
    upper[at / kPairs][at % kPairs] = *pair_at(first + at / kPairs, min(left + at % kPairs * 2, width - 2));
  }
  __syncthreads();
  // The products are summed apart, which rounds less than subtracting them one by one.
  double2 products[4][2] = {};
#pragma unroll 4
  for (int k = 0; k < kDepth; k += 2) {
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const double2 l = lower[own_row + r][k / 2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const double2 u = upper[k][own_pair + 16 * half];
        const double2 next = upper[k + 1][own_pair + 16 * half];
        double2& sum = products[r][half];
        sum = {fma(l.y, next.x, fma(l.x, u.x, sum.x)), fma(l.y, next.y, fma(l.x, u.y, sum.y))};
      }
    }
  }
#pragma unroll
  for (int r = 0; r < 4; ++r) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (top + own_row + r < n && left + 2 * (own_pair + 16 * half) < width)
        places[r][16 * half] = {sums[r][half].x - products[r][half].x, sums[r][half].y - products[r][half].y};
    }
  }
}

/// Returns the panel's width.
template <int kRowsEach>
int eliminate_panel(const Batch& batch, int first, cudaStream_t stream) {
  constexpr int kWidth = kTile / kRowsEach;
  const int height = batch.n - first;
  using Shared = PanelShared<kWidth>;
  const int warps = ceil_div(height, kRowsEach * kWarpSize);
  const std::size_t bytes = offsetof(Shared, stage) + warps * sizeof(Shared::stage[0]);
  factor_panel<kRowsEach><<<batch.count, warps * kWarpSize, bytes, stream>>>(batch, first);
  const dim3 tiles(ceil_div(height - kWidth + batch.riders, kUpdateSide),
                   ceil_div(height - kWidth, kUpdateSide), batch.count);
  if (tiles.y > 0) update_rest<kWidth><<<tiles, kUpdateThreads, 0, stream>>>(batch, first);
  return kWidth;
}

}  // namespace

void factor_batch(const Batch& batch, cudaStream_t stream) {
  cuda::allow_shared_bytes(reinterpret_cast<const void*>(factor_panel<1>), sizeof(PanelShared<kTile>));
  static_assert(sizeof(PanelShared<kTile / 2>) <= 48 * 1024, "the others need no permission");
  static_assert(4 * kPanelThreads >= kLargestGpuOrder);
  for (int first = 0; first < batch.n;) {
    const int height = batch.n - first;
    first += height <= kPanelThreads       ? eliminate_panel<1>(batch, first, stream)
             : height <= 2 * kPanelThreads ? eliminate_panel<2>(batch, first, stream)
                                           : eliminate_panel<4>(batch, first, stream);
  }
  cuda::check_launch("factoring a stack");
}

}  // namespace headroom::linear::small

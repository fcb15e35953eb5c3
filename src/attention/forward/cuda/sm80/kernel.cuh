// FlashAttention-2 (Dao, 2023) on mma.sync. A thread block owns 128 query rows of one head, or 64 of a wide
// one, and walks the keys of their windows backwards, 64 at a time. V arrives while K is multiplied and the
// next K while V is. Every output has one owner and a fixed order of additions, so results repeat bit for
// bit.
#pragma once

#include <cstdint>

#include "attention/forward/cpu/schedule.hpp"
#include "attention/forward/cuda/sm80/tile.cuh"
#include "attention/forward/cuda/sm80/warp.cuh"
#include "attention/forward/job.hpp"
#include "base/host_device.hpp"

namespace headroom::attention::sm80 {

template <class Element, int kDim>
class Block {
  using Layout = SharedLayout<kDim>;

 public:
  __device__ Block(const Job& job, const Tile& tile, int head, char* shared)
      : job_(job),
        tile_(tile),
        head_(head),
        shared_(shared),
        keys_(job.k, tile.key_origin, head / job.group),
        values_(job.v, tile.key_origin, head / job.group) {}

  __device__ __forceinline__ void run() {
    const int steps = ceil_div(tile_.key_end, kTileKeys);
    if (steps > 0) {
      start_first_loads();
    }
    // The earlier half sits out where it has no rows, and where the diagonal hides all 64 keys.
    const int hidden_steps = tile_.window_end <= tile_.key_end ? min(steps, 1) : 0;
    const int lone_steps = has_earlier_half() ? hidden_steps : steps;
    int index = 0;
    for (; index < lone_steps; ++index) {
      step<1>(index);
    }
    if constexpr (Layout::kRows == kTileRows) {
      for (; index < steps; ++index) {
        step<0>(index);
      }
      if (has_earlier_half()) {
        finish(0);
      }
    }
    finish(1);
  }

 private:
  [[nodiscard]] __device__ bool has_earlier_half() const {
    return Layout::kRows == kTileRows && tile_.row_end > kHalfRows;
  }
  [[nodiscard]] __device__ int first_row() const { return tile_.row_end - kTileRows; }

  __device__ __forceinline__ void start_first_loads() const {
    const RowLoader<kDim> queries(job_.q, tile_.query_origin, head_);
    const std::uint32_t shared = shared_address(shared_);
    const int first_key = tile_.key_end - kTileKeys;
    queries.start(shared + Layout::query_at(kHalfRows, 0), first_row() + kHalfRows);
    keys_.start(shared + Layout::kKeys, first_key);
    values_.start(shared + Layout::kValues, first_key);
    if (has_earlier_half()) {
      queries.start(shared, first_row());
    }
  }

  /// After this every copy has landed, and every warp is done with the buffer that it last read.
  __device__ static void await_copies() {
    cp_async_wait_all();
    __syncthreads();
  }

  template <int kFirst>
  __device__ __forceinline__ void step(int index) {
    const std::uint32_t shared = shared_address(shared_);
    const int first_key = tile_.key_end - ((index + 1) * kTileKeys);
    await_copies();
    if (index > 0) {
      values_.start(shared + Layout::kValues, first_key);
    }
    Scores scores = {};
    add_scores<Element, kDim, kFirst>(scores, shared);
    await_copies();
    if (first_key > 0) {
      keys_.start(shared + Layout::kKeys, first_key - kTileKeys);
    }
    if (job_.scores.is_capped()) {
#pragma unroll
      for (int half = kFirst; half < 2; ++half) cap_scores(job_.scores, scores.at[half]);
    }
    const Span window = window_of(tile_, first_row());
    if (first_key < tile_.window_begin || first_key + kTileKeys > window.end + (kFirst * kHalfRows)) {
      mask<kFirst>(scores, -first_key, window.begin - first_key, window.end - first_key);
    }
    const float scale = job_.scores.log2_factor();
    raise_row_max<kDim, kFirst>(rows_, scores, scale);
    add_values<Element, kDim, kFirst>(rows_, scores, scale, shared);
  }

  /// The output passes through the warp's own rows of Q, to leave in 16-byte stores.
  __device__ __forceinline__ void finish(int half) const {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const float row_sum = rows_.softmax[half].sum(which);
      stage_row(half, which, row_sum == 0 ? 0 : __frcp_rn(row_sum));
      store_lse(first_row() + tile_row(half, which), rows_.softmax[half].lse(which, row_sum));
    }
    __syncwarp();
    store_rows((half * kHalfRows) + (warp_id() * kWarpRows));
  }

  __device__ __forceinline__ void stage_row(int half, int which, float factor) const {
    char* row = shared_ + Layout::query_at(tile_row(half, which), 0);
    const int column = 2 * which;
#pragma unroll
    for (int chunk = 0; chunk < Layout::kRowChunks; ++chunk) {
      const float* out = rows_.out[half] + 4 * chunk;
      reinterpret_cast<std::uint32_t*>(row + Layout::at(0, chunk))[lane_id() % 4] =
          pack<Element>(out[column] * factor, out[column + 1] * factor);
    }
  }

  __device__ void store_lse(int row, float lse) const {
    if (job_.lse != nullptr && row >= 0 && lane_id() % 4 == 0) {
      job_.lse[(head_ * job_.q.tokens) + tile_.query_origin + row] = lse;
    }
  }

  __device__ __forceinline__ void store_rows(int warp_row) const {
    const int chunk = lane_id() % Layout::kRowChunks;
    Element* const column =
        static_cast<Element*>(job_.out.data) + (head_ * job_.out.head_stride) + (chunk * kChunkElements);
#pragma unroll
    for (int step = 0; step < kWarpRows; step += kWarpSize / Layout::kRowChunks) {
      const int staged = warp_row + step + (lane_id() / Layout::kRowChunks);
      const int row = first_row() + staged;
      if (row >= 0 && chunk * kChunkElements < job_.out.dim) {
        *reinterpret_cast<uint4*>(column + ((tile_.query_origin + row) * job_.out.token_stride)) =
            *reinterpret_cast<const uint4*>(shared_ + Layout::query_at(staged, chunk));
      }
    }
  }

  const Job& job_;
  Tile tile_;
  int head_;
  char* shared_;
  RowLoader<kDim> keys_;
  RowLoader<kDim> values_;
  RunningRows<kDim> rows_;
};

/// Neighbouring blocks take the heads of one tile: they read neighbouring memory, grouped heads
/// find their keys in L2, and the heaviest tiles of a sequence all start first.
template <class Element, int kDim>
__global__ void __launch_bounds__(kThreads, 2) attend_tile(const __grid_constant__ Job job) {
  extern __shared__ uint4 shared[];
  const auto heads = static_cast<unsigned>(job.q.heads);
  const Tile tile = find_tile(job.schedule, SharedLayout<kDim>::kRows, static_cast<int>(blockIdx.x / heads));
  if (tile.row_end > 0) {
    Block<Element, kDim>(job, tile, static_cast<int>(blockIdx.x % heads), reinterpret_cast<char*>(shared))
        .run();
  }
}

}  // namespace headroom::attention::sm80

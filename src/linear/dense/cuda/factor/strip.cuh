// A tall strip of a few columns lives in the registers of one cluster, a few rows a thread. Rows do not move
// while it is factored: each carries the position that it would have, and is stored there at the end.
//
// For each column, every block finds its best row and sends it to all blocks, which then pick the same
// winner. The registers rotate by one a column, so the current column is always register 0 and the loop stays
// rolled; unrolled, it would run once through more code than the instruction cache holds.
#pragma once

#include "device/cluster.cuh"
#include "device/warp.cuh"
#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

using device::kWarpSize;
constexpr int kStripWarps = kStripThreads / kWarpSize;
static_assert(kStripWarps >= kMostClusterBlocks, "warp i writes to block i");

/// A candidate for the pivot row.
template <int kColumns>
struct Offer {
  static constexpr int kQuads = kColumns / 4;
  float4 quads[kQuads];
  unsigned key;  ///< Orders as the magnitude does, and is 0 when there is no row to offer.
  int position;
  int padding[2];
};

template <int kColumns>
struct StripShared {
  // Two of each, since a fast block may be one column ahead. It cannot be two: that takes this block's next
  // offer, which is sent after all its threads have read the last.
  Offer<kColumns> from_warps[2][kStripWarps];
  Offer<kColumns> from_blocks[2][kMostClusterBlocks];
  device::Mbarrier mailboxes[2];
  int pivots[kColumns];
  union {
    // Turns loads that run along rows into one row a thread. The spare quad keeps the banks apart.
    float4 stage[kStripWarps][kWarpSize][kColumns / 4 + 1];
    struct {
      float4 pivot_rows[kColumns][kTile / 4];
      float lower[kColumns][kColumns];
    } tail;
  };
};

template <int kRowsEach, int kColumns>
class Strip {
 public:
  __device__ Strip(StripShared<kColumns>& shared, Rows rows) : shared_(shared), rows_(rows) {}

  __device__ void load() {
    float4 quads[kRowsEach][kQuads];
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      const int top =
          ((r * kStripWarps + warp_) * static_cast<int>(gridDim.x) + static_cast<int>(blockIdx.x)) *
          kWarpSize;
      positions_[r] = top + lane_ < rows_.rows ? top + lane_ : -1;
#pragma unroll
      for (int step = 0; step < kQuads; ++step) {
        const int row = top + staged_row(step);
        quads[r][step] = row < rows_.rows ? quad_in_memory(row) : float4{};
      }
    }
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
      for (int step = 0; step < kQuads; ++step)
        shared_.stage[warp_][staged_row(step)][lane_ % kQuads] = quads[r][step];
      __syncwarp();
#pragma unroll
      for (int q = 0; q < kQuads; ++q) spread(shared_.stage[warp_][lane_][q], &values_[r][4 * q]);
      __syncwarp();
    }
  }

  __device__ void eliminate(int column) {
    if (threadIdx.x == 0) shared_.mailboxes[column % 2].arrive_expect_tx(gridDim.x * sizeof(Offer<kColumns>));
    offer_from_warp(column);
    __syncthreads();
    offer_from_block(column);
    shared_.mailboxes[column % 2].wait(column / 2 % 2, device::ptx::scope_cluster);
    const Offer<kColumns>& pivot = best_of(shared_.from_blocks[column % 2], static_cast<int>(gridDim.x));
    if (threadIdx.x == 0) shared_.pivots[column] = pivot.position;
    update(column, pivot);
  }

  __device__ void store() {
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      write_row(r, shared_.stage[warp_][lane_]);
      __syncwarp();
#pragma unroll
      for (int step = 0; step < kQuads; ++step) {
        const int position = __shfl_sync(~0U, positions_[r], staged_row(step));
        if (position >= 0) quad_in_memory(position) = shared_.stage[warp_][staged_row(step)][lane_ % kQuads];
      }
      __syncwarp();
    }
  }

 private:
  static constexpr int kQuads = kColumns / 4;

  __device__ static void spread(float4 quad, float* to) {
    to[0] = quad.x;
    to[1] = quad.y;
    to[2] = quad.z;
    to[3] = quad.w;
  }

  [[nodiscard]] __device__ int staged_row(int step) const { return (step * kWarpSize + lane_) / kQuads; }

  [[nodiscard]] __device__ float4& quad_in_memory(int row) const {
    return reinterpret_cast<float4*>(rows_.data + row * rows_.row_stride)[lane_ % kQuads];
  }

  __device__ void write_row(int r, float4* to) const {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      to[q] = {values_[r][4 * q], values_[r][4 * q + 1], values_[r][4 * q + 2], values_[r][4 * q + 3]};
    }
  }

  __device__ static int lane_with_largest(unsigned key) {
    return __ffs(static_cast<int>(__ballot_sync(~0U, key == __reduce_max_sync(~0U, key)))) - 1;
  }

  [[nodiscard]] __device__ const Offer<kColumns>& best_of(const Offer<kColumns>* offers, int count) const {
    return offers[lane_with_largest(lane_ < count ? offers[lane_].key : 0)];
  }

  __device__ void offer_from_warp(int column) {
    unsigned best_key = 0;
    int best_row = 0;
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      const unsigned key = positions_[r] >= column ? (__float_as_uint(values_[r][0]) & 0x7fffffffU) + 1 : 0;
      if (key > best_key) best_row = r;
      best_key = max(best_key, key);
    }
    if (lane_ != lane_with_largest(best_key)) return;
    Offer<kColumns>& offer = shared_.from_warps[column % 2][warp_];
    offer.key = best_key;
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      if (r != best_row) continue;
      write_row(r, offer.quads);
      offer.position = positions_[r];
    }
  }

  __device__ void offer_from_block(int column) {
    const Offer<kColumns>& best = best_of(shared_.from_warps[column % 2], kStripWarps);
    if (warp_ >= gridDim.x || lane_ > kQuads) return;
    float4 quad = reinterpret_cast<const float4*>(&best)[lane_];
    // Registers that have rotated past the end hold multipliers, which the update must leave alone.
    const int live = lane_ < kQuads ? kColumns - column - 4 * lane_ : 4;
    quad = {live > 0 ? quad.x : 0, live > 1 ? quad.y : 0, live > 2 ? quad.z : 0, live > 3 ? quad.w : 0};
    const auto* place = reinterpret_cast<const float4*>(&shared_.from_blocks[column % 2][blockIdx.x]) + lane_;
    device::st_async(warp_, place, quad, shared_.mailboxes[column % 2]);
  }

  __device__ void update(int column, const Offer<kColumns>& pivot) {
    float u[kColumns];
#pragma unroll
    for (int q = 0; q < kQuads; ++q) spread(pivot.quads[q], &u[4 * q]);
    const int pivot_position = pivot.position;
    const float inverse = __fdividef(1, u[0]);
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      positions_[r] = swapped(positions_[r], column, pivot_position);
      const bool below = positions_[r] > column;
      const float multiplier = below ? values_[r][0] * inverse : 0;
      const float finished = below ? multiplier : values_[r][0];
#pragma unroll
      for (int k = 1; k < kColumns; ++k) values_[r][k - 1] = fmaf(-multiplier, u[k], values_[r][k]);
      values_[r][kColumns - 1] = finished;
    }
  }

  StripShared<kColumns>& shared_;
  Rows rows_;
  int warp_ = static_cast<int>(threadIdx.x) / kWarpSize;
  int lane_ = static_cast<int>(threadIdx.x) % kWarpSize;
  float values_[kRowsEach][kColumns] = {};
  int positions_[kRowsEach] = {};  ///< -1 past the last row.
};

}  // namespace headroom::linear::gpu

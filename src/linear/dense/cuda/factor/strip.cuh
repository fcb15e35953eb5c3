// Unblocked LU with partial pivoting (LAPACK's GETF2) of a tall strip, in the registers of one cluster. The
// cluster has up to 16 blocks of 512 threads, and a thread owns 1, 2, 4 or 8 whole rows of up to 32
// columns. Rows do not move while the strip is factored: each carries the position that it would have, and is
// stored there at the end.
//
// For each column, every block sends its best pivot candidate to all blocks, which then pick the same one.
// The registers rotate by one for each column, so the current column is always register 0 and the loop can
// stay rolled. Unrolled, it would run once through more code than the instruction cache holds.
#pragma once

#include "device/cluster.cuh"
#include "device/warp.cuh"
#include "linear/dense/blocking.hpp"
#include "linear/dense/cuda/scalar.cuh"

namespace headroom::linear::gpu {

using device::kWarpSize;
constexpr int kStripWarps = kStripThreads / kWarpSize;
static_assert(kStripWarps >= kMostClusterBlocks, "warp i writes to block i");

template <class T, int kColumns>
struct PivotCandidate {
  static constexpr int kVectors = kColumns / 4;
  Vec4<T> vectors[kVectors];
  unsigned key;  ///< Orders as the magnitude does, and is 0 when there is no candidate.
  int position;
  int padding[2];
};

constexpr int kMessageWords = sizeof(float4) / sizeof(float);

template <class T, int kColumns>
struct StripShared {
  // Double-buffered, since a fast block may be one column ahead. It cannot be two ahead, because it would
  // need this block's next candidate, which is sent only after all threads here have read the last.
  PivotCandidate<T, kColumns> from_warps[2][kStripWarps];
  PivotCandidate<T, kColumns> from_blocks[2][kMostClusterBlocks];
  device::Mbarrier barriers[2];
  int pivots[kColumns];
  union {
    // Turns coalesced loads into one row for each thread. The spare vector avoids bank conflicts.
    Vec4<T> stage[kStripWarps][kWarpSize][kColumns / 4 + 1];
    struct {
      Vec4<T> pivot_rows[kColumns][kTile / 4];
      T lower[kColumns][kColumns];
    } tail;
  };
};

template <class T, int kRowsEach, int kColumns>
class Strip {
 public:
  __device__ Strip(StripShared<T, kColumns>& shared, Rows<T> rows) : shared_(shared), rows_(rows) {}

  __device__ void load() {
    if (is_idle_) {
      if (warp_lane_ < 2) shared_.from_warps[warp_lane_][warp_].key = 0;
      return;
    }
    Vec4<T> vectors[kRowsEach][kVectors];
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      const int top =
          ((r * kStripWarps + warp_) * static_cast<int>(gridDim.x) + static_cast<int>(blockIdx.x)) *
          kWarpSize;
      positions_[r] = top + warp_lane_ < rows_.rows ? top + warp_lane_ : -1;
#pragma unroll
      for (int step = 0; step < kVectors; ++step) {
        const int row = top + staged_row(step);
        vectors[r][step] = row < rows_.rows ? vector_in_memory(row) : Vec4<T>{};
      }
    }
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
#pragma unroll
      for (int step = 0; step < kVectors; ++step)
        shared_.stage[warp_][staged_row(step)][warp_lane_ % kVectors] = vectors[r][step];
      __syncwarp();
#pragma unroll
      for (int q = 0; q < kVectors; ++q) unpack(shared_.stage[warp_][warp_lane_][q], &values_[r][4 * q]);
      __syncwarp();
    }
  }

  __device__ void eliminate(int column) {
    if (threadIdx.x == 0)
      shared_.barriers[column % 2].arrive_expect_tx(gridDim.x * sizeof(PivotCandidate<T, kColumns>));
    if (!is_idle_) propose_from_warp(column);
    __syncthreads();
    if (warp_ < gridDim.x) propose_from_block(column);
    if (is_idle_) return;
    shared_.barriers[column % 2].wait(column / 2 % 2, device::ptx::scope_cluster);
    const PivotCandidate<T, kColumns>& pivot =
        best_of(shared_.from_blocks[column % 2], static_cast<int>(gridDim.x));
    if (threadIdx.x == 0) shared_.pivots[column] = pivot.position;
    update(column, pivot);
  }

  __device__ void store() {
    if (is_idle_) return;
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      write_row(r, shared_.stage[warp_][warp_lane_]);
      __syncwarp();
#pragma unroll
      for (int step = 0; step < kVectors; ++step) {
        const int position = __shfl_sync(~0U, positions_[r], staged_row(step));
        if (position >= 0)
          vector_in_memory(position) = shared_.stage[warp_][staged_row(step)][warp_lane_ % kVectors];
      }
      __syncwarp();
    }
  }

 private:
  static constexpr int kVectors = kColumns / 4;

  __device__ static void unpack(Vec4<T> vector, T* to) {
    to[0] = vector.x;
    to[1] = vector.y;
    to[2] = vector.z;
    to[3] = vector.w;
  }

  [[nodiscard]] __device__ int staged_row(int step) const {
    return (step * kWarpSize + warp_lane_) / kVectors;
  }

  [[nodiscard]] __device__ Vec4<T>& vector_in_memory(int row) const {
    return reinterpret_cast<Vec4<T>*>(rows_.data + row * rows_.row_stride)[warp_lane_ % kVectors];
  }

  __device__ void write_row(int r, Vec4<T>* to) const {
#pragma unroll
    for (int q = 0; q < kVectors; ++q) {
      to[q] = {values_[r][4 * q], values_[r][4 * q + 1], values_[r][4 * q + 2], values_[r][4 * q + 3]};
    }
  }

  __device__ static int warp_argmax(unsigned key) {
    return __ffs(static_cast<int>(__ballot_sync(~0U, key == __reduce_max_sync(~0U, key)))) - 1;
  }

  [[nodiscard]] __device__ const PivotCandidate<T, kColumns>& best_of(
      const PivotCandidate<T, kColumns>* candidates, int count) const {
    return candidates[warp_argmax(warp_lane_ < count ? candidates[warp_lane_].key : 0)];
  }

  __device__ void propose_from_warp(int column) {
    unsigned best_key = 0;
    int best_row = 0;
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      const unsigned key = positions_[r] >= column ? pivot_key(values_[r][0]) + 1 : 0;
      if (key > best_key) best_row = r;
      best_key = max(best_key, key);
    }
    if (warp_lane_ != warp_argmax(best_key)) return;
    PivotCandidate<T, kColumns>& candidate = shared_.from_warps[column % 2][warp_];
    candidate.key = best_key;
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      if (r != best_row) continue;
      write_row(r, candidate.vectors);
      candidate.position = positions_[r];
    }
  }

  __device__ void propose_from_block(int column) {
    const PivotCandidate<T, kColumns>& best = best_of(shared_.from_warps[column % 2], kStripWarps);
    constexpr int kWords = sizeof(T) / sizeof(float);
    constexpr int kRowMessages = kColumns * kWords / kMessageWords;
    if (warp_lane_ > kRowMessages) return;
    float4 vector = reinterpret_cast<const float4*>(&best)[warp_lane_];
    // Registers that have rotated past the end hold multipliers, which the update must leave alone.
    const int live =
        warp_lane_ < kRowMessages ? (kColumns - column) * kWords - kMessageWords * warp_lane_ : kMessageWords;
    vector = {live > 0 ? vector.x : 0, live > 1 ? vector.y : 0, live > 2 ? vector.z : 0,
              live > 3 ? vector.w : 0};
    const auto* place =
        reinterpret_cast<const float4*>(&shared_.from_blocks[column % 2][blockIdx.x]) + warp_lane_;
    device::st_async(warp_, place, vector, shared_.barriers[column % 2]);
  }

  __device__ void update(int column, const PivotCandidate<T, kColumns>& pivot) {
    T u[kColumns];
#pragma unroll
    for (int q = 0; q < kVectors; ++q) unpack(pivot.vectors[q], &u[4 * q]);
    const int pivot_position = pivot.position;
    const T inverse = reciprocal(u[0]);
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      positions_[r] = swapped(positions_[r], column, pivot_position);
      const bool below = positions_[r] > column;
      const T multiplier = below ? values_[r][0] * inverse : T{};
      const T finished = below ? multiplier : values_[r][0];
#pragma unroll
      for (int k = 1; k < kColumns; ++k) values_[r][k - 1] = multiply_add(-multiplier, u[k], values_[r][k]);
      values_[r][kColumns - 1] = finished;
    }
  }

  StripShared<T, kColumns>& shared_;
  Rows<T> rows_;
  int warp_ = static_cast<int>(threadIdx.x) / kWarpSize;
  int warp_lane_ = static_cast<int>(threadIdx.x) % kWarpSize;
  /// A warp without rows only passes on its block's candidate. The first always follows the pivots.
  bool is_idle_ = warp_ > 0 && (warp_ * gridDim.x + blockIdx.x) * kWarpSize >= rows_.rows;
  T values_[kRowsEach][kColumns] = {};
  int positions_[kRowsEach] = {};  ///< -1 past the last row.
};

}  // namespace headroom::linear::gpu

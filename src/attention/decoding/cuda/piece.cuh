// Flash-Decoding (Dao et al., 2023) on mma.sync. One warp takes one piece, 16 query rows by a range of keys,
// and waits for no other. Keys and values pass through a ring of stages in shared memory, 16 at a time.
#pragma once

#include <cstdint>

#include "attention/common/softmax.cuh"
#include "attention/decoding/plan.hpp"
#include "device/cp_async.cuh"

namespace headroom::attention::decoding {

constexpr int kChunkElements = 8;
constexpr int kStages = 3;

static_assert(2 * kStepKeys == kWarpSize, "each lane finds one row of a stage");

/// A stage holds a step's keys and then its values, a token to a row.
template <int kDim>
struct Ring {
  static constexpr int kRowChunks = kDim / kChunkElements;
  /// One chunk of padding spreads the eight rows of an ldmatrix over all banks.
  static constexpr int kRowBytes = (kRowChunks + 1) * kChunkBytes;
  static constexpr int kStageBytes = kWarpSize * kRowBytes;
  static constexpr int kBytes = kStages * kStageBytes;

  __device__ static constexpr std::uint32_t at(int row, int chunk) {
    return row * kRowBytes + chunk * kChunkBytes;
  }
};

/// The address of this lane's row of a stage; 0 for one that must be zeros.
__device__ inline std::uint64_t find_row(const Job& job, const Piece& piece, int first) {
  const int key = first + lane_id() % kStepKeys;
  const Slot slot = key < piece.keys.end ? slot_of(job, piece.sequence, key) : Slot{};
  if (slot.page < 0) return 0;
  const EntriesView<void>& cache = lane_id() < kStepKeys ? job.k_cache : job.v_cache;
  return reinterpret_cast<std::uint64_t>(row_at(job.type, cache, slot.page, slot.token, piece.key_head));
}

/// Starts the copies of the step from key `first`, as one group, which is empty past the piece's end.
/// Sets `lacks_page` if this lane's key has no slot.
template <int kDim>
__device__ __forceinline__ void start_step(const Job& job, const Piece& piece, int first, std::uint32_t stage,
                                           bool& lacks_page) {
  constexpr int kRowChunks = Ring<kDim>::kRowChunks;
  if (first < piece.keys.end) {
    const std::uint64_t found = find_row(job, piece, first);
    lacks_page |= found == 0 && first + lane_id() % kStepKeys < piece.keys.end;
    const int chunk = lane_id() % kRowChunks;
    const bool inside_head = chunk * kChunkElements < job.q.dim;
#pragma unroll
    for (int base = 0; base < kWarpSize; base += kWarpSize / kRowChunks) {
      const int row = base + lane_id() / kRowChunks;
      const std::uint64_t source = __shfl_sync(kFullMask, found, row);
      const bool wanted = source != 0 && inside_head;
      cp_async(stage + Ring<kDim>::at(row, chunk),
               // NOLINTNEXTLINE(performance-no-int-to-ptr): the address came through a shuffle.
               wanted ? reinterpret_cast<const void*>(source + chunk * kChunkBytes) : job.q.data, wanted);
    }
  }
  cp_async_commit();
}

/// Afterwards every lane sees the oldest stage in flight, and has finished with the one before it.
__device__ inline void wait_for_step() {
  cp_async_wait<kStages - 2>();
  __syncwarp();
}

/// The queries, the softmax and the output of a piece, in registers.
template <class Element, int kDim>
class RunningRows {
  using Scores = float[kStepKeys / 2];

 public:
  __device__ __forceinline__ RunningRows(const Job& job, const Piece& piece) {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const bool exists = row(which) < piece.rows;
      const auto* pairs =
          reinterpret_cast<const std::uint32_t*>(query_of(job, piece, exists ? row(which) : 0));
      seen_[which] = exists ? keys_seen(job, piece, row(which)) : Span{};
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const bool wanted = exists && chunk * kChunkElements < job.q.dim;
        queries_[chunk / 2].part[chunk % 2 * 2 + which] = wanted ? pairs[chunk * 4 + lane_id() % 4] : 0;
      }
    }
  }

  __device__ __forceinline__ void add_step(const Job& job, int first, std::uint32_t stage) {
    Scores scores = {};
    multiply_keys(scores, stage);
    if (job.scores.is_capped()) cap_scores(job.scores, scores);
#pragma unroll
    for (int i = 0; i < kStepKeys / 2; ++i) {
      const int key = first + column_of_entry(i);
      if (key < seen_[row_of_entry(i)].begin || key >= seen_[row_of_entry(i)].end) scores[i] = -INFINITY;
    }
    const RowPair row_max = softmax_.max_of(scores, job.scores.log2_factor());
    if (any_lane(softmax_.is_below(row_max))) scale_rows(out_, softmax_.raise_to(row_max));
    softmax_.template exponentiate<kStepKeys / 2>(scores, job.scores.log2_factor());
    add_values(pack_weights<Element>(scores), stage);
  }

  /// A piece that lacks a page makes its merged rows NaN.
  __device__ __forceinline__ void store(const Job& job, const Piece& piece, bool lacks_page) const {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const float row_sum = lacks_page ? NAN : softmax_.sum(which);
      if (row(which) < piece.rows) {
        auto* pairs = reinterpret_cast<float2*>(piece.partial + row(which) * partial_width(job));
#pragma unroll
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          if (chunk * kChunkElements < job.q.dim) {
            pairs[chunk * 4 + lane_id() % 4] = {out_[4 * chunk + 2 * which], out_[4 * chunk + 2 * which + 1]};
          }
        }
        if (lane_id() % 4 == 0) pairs[job.q.dim / 2] = {softmax_.max(which), row_sum};
      }
    }
  }

 private:
  static constexpr int kChunks = Ring<kDim>::kRowChunks;

  __device__ static int row(int which) { return which * 8 + lane_id() / 4; }

  __device__ __forceinline__ void multiply_keys(Scores& scores, std::uint32_t stage) const {
    const int lane = lane_id();
    const std::uint32_t keys = stage + Ring<kDim>::at(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; chunk += 2) {
      const Fragment k = ldmatrix(keys + Ring<kDim>::at(0, chunk));
      mma_m16n8k16<Element>(scores, queries_[chunk / 2], k.part[0], k.part[1]);
      mma_m16n8k16<Element>(scores + 4, queries_[chunk / 2], k.part[2], k.part[3]);
    }
  }

  __device__ __forceinline__ void add_values(const Fragment& weights, std::uint32_t stage) {
    const std::uint32_t values = stage + Ring<kDim>::at(kStepKeys + lane_id() % 16, lane_id() / 16);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; chunk += 2) {
      const Fragment v = ldmatrix_trans(values + Ring<kDim>::at(0, chunk));
      mma_m16n8k16<Element>(out_ + 4 * chunk, weights, v.part[0], v.part[1]);
      mma_m16n8k16<Element>(out_ + 4 * chunk + 4, weights, v.part[2], v.part[3]);
    }
  }

  Fragment queries_[kChunks / 2];
  Span seen_[2];
  float out_[kDim / 2] = {};
  OnlineSoftmax<> softmax_;
};

template <class Element, int kDim>
__device__ __forceinline__ void attend_piece(const Job& job, const Piece& piece, std::uint32_t ring) {
  constexpr int kAhead = kStages - 1;
  const auto stage = [&](int step) { return ring + step % kStages * Ring<kDim>::kStageBytes; };
  bool lacks_page = false;
  __syncwarp();  // The last piece is out of the ring.
#pragma unroll 1
  for (int step = 0; step < kAhead; ++step) {
    start_step<kDim>(job, piece, piece.keys.begin + step * kStepKeys, stage(step), lacks_page);
  }
  RunningRows<Element, kDim> rows(job, piece);
#pragma unroll 1
  for (int step = 0, first = piece.keys.begin; first < piece.keys.end; ++step, first += kStepKeys) {
    wait_for_step();
    start_step<kDim>(job, piece, first + kAhead * kStepKeys, stage(step + kAhead), lacks_page);
    rows.add_step(job, first, stage(step));
  }
  rows.store(job, piece, any_lane(lacks_page));
}

}  // namespace headroom::attention::decoding

// One piece on one warp, which waits for no other. Its keys and values pass through a ring of stages in
// shared memory. A lane holds two query rows (`lane / 4` and eight below it) and two of every eight columns.
#pragma once

#include <cstdint>

#include "attention/decoding/plan.hpp"
#include "attention/forward/cuda/ptx.cuh"

namespace headroom::attention::decoding {

constexpr int kLanes = 32;
constexpr unsigned kAllLanes = 0xffffffffU;
constexpr int kChunkBytes = 16;
constexpr int kChunkElements = 8;
constexpr int kStages = 3;

static_assert(2 * kStepKeys == kLanes, "each lane finds one row of a stage");

/// A stage holds a step's keys and then its values, a token to a row.
template <int kDim>
struct Ring {
  static constexpr int kRowChunks = kDim / kChunkElements;
  /// One chunk of padding spreads the eight rows of an ldmatrix over all banks.
  static constexpr int kRowBytes = (kRowChunks + 1) * kChunkBytes;
  static constexpr int kStageBytes = kLanes * kRowBytes;
  static constexpr int kBytes = kStages * kStageBytes;

  __device__ static constexpr std::uint32_t at(int row, int chunk) {
    return row * kRowBytes + chunk * kChunkBytes;
  }
};

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x); }

/// The address of this lane's row of a stage; 0 for one that must be zeros.
__device__ inline std::uint64_t find_row(const Job& job, const Piece& piece, int first) {
  const int key = first + lane_index() % kStepKeys;
  const Slot slot = key < piece.keys.end ? slot_of(job, piece.sequence, key) : Slot{};
  if (slot.page < 0) return 0;
  const EntriesView<void>& cache = lane_index() < kStepKeys ? job.k_cache : job.v_cache;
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
    lacks_page |= found == 0 && first + lane_index() % kStepKeys < piece.keys.end;
    const int chunk = lane_index() % kRowChunks;
    const bool inside_head = chunk * kChunkElements < job.q.dim;
#pragma unroll
    for (int base = 0; base < kLanes; base += kLanes / kRowChunks) {
      const int row = base + lane_index() / kRowChunks;
      const std::uint64_t source = __shfl_sync(kAllLanes, found, row);
      const bool wanted = source != 0 && inside_head;
      ptx::copy_async(stage + Ring<kDim>::at(row, chunk),
                      // NOLINTNEXTLINE(performance-no-int-to-ptr): the address came through a shuffle.
                      wanted ? reinterpret_cast<const void*>(source + chunk * kChunkBytes) : job.q.data,
                      wanted);
    }
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Afterwards every lane sees the oldest stage in flight, and has finished with the one before it.
__device__ inline void wait_for_step() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
  __syncwarp();
}

/// The online softmax of a tile of rows, in registers.
template <class Element, int kDim>
class RunningRows {
  using Scores = float[2][4];

 public:
  __device__ __forceinline__ RunningRows(const Job& job, const Piece& piece) {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const bool exists = row(which) < piece.rows;
      const auto* pairs =
          reinterpret_cast<const std::uint32_t*>(query_of(job, piece, exists ? row(which) : 0));
      seen_[which] = exists ? keys_seen(job, piece, row(which)) : KeyRange{};
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const bool wanted = exists && chunk * kChunkElements < job.q.dim;
        queries_[chunk / 2].part[chunk % 2 * 2 + which] = wanted ? pairs[chunk * 4 + lane_index() % 4] : 0;
      }
    }
  }

  __device__ __forceinline__ void add_step(const Job& job, int first, std::uint32_t stage) {
    Scores scores = {};
    multiply_keys(scores, stage);
    ptx::Fragment weights;
#pragma unroll
    for (int which = 0; which < 2; ++which) weigh(job, first, scores, which, weights);
    add_values(weights, stage);
  }

  /// Makes the merged rows NaN.
  __device__ __forceinline__ void spoil() { totals_[0] = totals_[1] = NAN; }

  __device__ __forceinline__ void store(const Job& job, const Piece& piece) const {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      float total = totals_[which] + __shfl_xor_sync(kAllLanes, totals_[which], 1);
      total += __shfl_xor_sync(kAllLanes, total, 2);
      if (row(which) < piece.rows) {
        auto* pairs = reinterpret_cast<float2*>(piece.partial + row(which) * partial_width(job));
#pragma unroll
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          if (chunk * kChunkElements < job.q.dim) {
            pairs[chunk * 4 + lane_index() % 4] = {sums_[chunk][2 * which], sums_[chunk][2 * which + 1]};
          }
        }
        if (lane_index() % 4 == 0) pairs[job.q.dim / 2] = {peaks_[which], total};
      }
    }
  }

 private:
  static constexpr int kChunks = Ring<kDim>::kRowChunks;

  __device__ static int row(int which) { return which * 8 + lane_index() / 4; }

  __device__ __forceinline__ void multiply_keys(Scores& scores, std::uint32_t stage) const {
    const int lane = lane_index();
    const std::uint32_t keys = stage + Ring<kDim>::at(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; chunk += 2) {
      const ptx::Fragment k = ptx::load_matrices(keys + Ring<kDim>::at(0, chunk));
      ptx::multiply_add<Element>(scores[0], queries_[chunk / 2], k.part[0], k.part[1]);
      ptx::multiply_add<Element>(scores[1], queries_[chunk / 2], k.part[2], k.part[3]);
    }
  }

  /// Fills in one row's half of the weights, which have the layout of an A operand.
  __device__ __forceinline__ void weigh(const Job& job, int first, const Scores& scores, int which,
                                        ptx::Fragment& weights) {
    float own[4];
    float peak = peaks_[which];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int key = first + i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
      const float score = score_of(job, scores[i / 2][2 * which + i % 2]);
      own[i] = key >= seen_[which].begin && key < seen_[which].end ? score : -INFINITY;
      peak = fmaxf(peak, own[i]);
    }
    peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, 1));
    peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, 2));
    if (__any_sync(kAllLanes, static_cast<int>(peak > peaks_[which])) != 0) raise_peak(which, peak);
#pragma unroll
    for (float& weight : own) weight = ptx::fast_exp2(weight - peak);
    totals_[which] += (own[0] + own[1]) + (own[2] + own[3]);
    weights.part[which] = ptx::pack<Element>(own[0], own[1]);
    weights.part[2 + which] = ptx::pack<Element>(own[2], own[3]);
  }

  __device__ __forceinline__ void raise_peak(int which, float peak) {
    const float kept = ptx::fast_exp2(peaks_[which] - peak);
    peaks_[which] = peak;
    totals_[which] *= kept;
#pragma unroll
    for (auto& chunk : sums_) {
      chunk[2 * which] *= kept;
      chunk[2 * which + 1] *= kept;
    }
  }

  __device__ __forceinline__ void add_values(const ptx::Fragment& weights, std::uint32_t stage) {
    const std::uint32_t values = stage + Ring<kDim>::at(kStepKeys + lane_index() % 16, lane_index() / 16);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; chunk += 2) {
      const ptx::Fragment v = ptx::load_matrices_transposed(values + Ring<kDim>::at(0, chunk));
      ptx::multiply_add<Element>(sums_[chunk], weights, v.part[0], v.part[1]);
      ptx::multiply_add<Element>(sums_[chunk + 1], weights, v.part[2], v.part[3]);
    }
  }

  ptx::Fragment queries_[kChunks / 2];
  KeyRange seen_[2];
  float sums_[kChunks][4] = {};
  float peaks_[2] = {kNoPeak, kNoPeak};
  float totals_[2] = {};  ///< This lane's columns only.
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
  if (__any_sync(kAllLanes, static_cast<int>(lacks_page)) != 0) rows.spoil();
  rows.store(job, piece);
}

}  // namespace headroom::attention::decoding

// The Hopper kernel's epilogue: a warp normalises its 16 rows, and stores them through shared memory by TMA.
#pragma once

#include "attention/forward/cuda/sm90/softmax.cuh"

namespace headroom::attention::sm90 {

template <class Element, int kDim>
class WarpOutput {
 public:
  /// `warp` counts the consumer warps, and `staging` is its warpgroup's.
  __device__ WarpOutput(const Task& task, const TileHeader& tile, int warp,
                        typename Shared<kDim>::Queries& staging)
      : task_(task), tile_(tile), first_row_(warp * kWarpRows), staging_(staging) {}

  __device__ __forceinline__ void write(const float (&out)[kDim / 2], const Softmax& softmax) const {
    float factors[2];
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const int row = lane_id() / 4 + 8 * which;
      const float total = softmax.sum(which);
      factors[which] = inverse(total);
      if (task_.job.lse != nullptr && lane_id() % 4 == 0 && token_of(row) < task_.job.q.tokens)
        task_.job.lse[head_of(row) * task_.job.q.tokens + token_of(row)] = softmax.lse(which, total);
    }
    float row_sums[2] = {};
#pragma unroll
    for (int column = 0; column < kDim; column += 16) {
      Fragment pairs;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float first = out[column / 2 + 2 * i] * factors[i % 2];
        const float second = out[column / 2 + 2 * i + 1] * factors[i % 2];
        row_sums[i % 2] += first + second;
        pairs.part[i] = pack<Element>(first, second);
      }
      const std::uint32_t place = place_of(lane_id() % 16, lane_id() / 16 * 8) ^ (2 * (column % kBoxColumns));
      stmatrix(place + column / kBoxColumns * kBoxBytes, pairs);
    }
#pragma unroll
    for (int which = 0; which < 2; ++which)
      redo_rows(__ballot_sync(kFullMask, !isfinite(row_sums[which])), which, softmax.keys[which]);
    fence_proxy_async();
    __syncwarp();
    if (lane_id() != 0) return;
    for (int box = 0; box < Shared<kDim>::kBoxes; ++box)
      tma_store(task_.out, {box * kBoxColumns, tile_.first_head, token_of(0)},
                staging_[box][first_row_ % kGroupRows]);
    tma_store_commit();
  }

 private:
  static constexpr int kBoxBytes = kGroupRows * kRowBytes;

  [[nodiscard]] __device__ int token_of(int row) const {
    return tile_.first_token + ((first_row_ + row) >> task_.pack_shift);
  }
  [[nodiscard]] __device__ int head_of(int row) const {
    return tile_.first_head + (row & ((1 << task_.pack_shift) - 1));
  }

  __device__ static float inverse(float total) { return total == 0 ? 0 : __fdividef(1, total); }

  /// The address in the first box, with the swizzle.
  [[nodiscard]] __device__ std::uint32_t place_of(int row, int column) const {
    return shared_address(staging_[0][first_row_ % kGroupRows + row]) +
           ((2 * (column % kBoxColumns)) ^ (16 * (row % 8)));
  }

  /// A weight of 0 does not hide a NaN in a neighbouring sequence's values, or in padding. So a row that is
  /// not finite is worked out again, slowly, from its own keys alone.
  __device__ __forceinline__ void redo_rows(unsigned lanes, int which, Span own_keys) const {
#pragma unroll 1
    while (lanes != 0) {
      const int owner = (__ffs(static_cast<int>(lanes)) - 1) & ~3;
      lanes &= ~(0xfU << owner);
      __syncwarp();
      redo_row(owner / 4 + 8 * which,
               {__shfl_sync(kFullMask, own_keys.begin, owner), __shfl_sync(kFullMask, own_keys.end, owner)});
    }
  }

  /// Each lane takes four columns.
  __device__ __forceinline__ void redo_row(int row, Span keys) const {
    const Job& job = task_.job;
    const int column = 4 * lane_id();
    const auto read = [&](const Heads& view, int token, int head, int i) {
      const auto* elements =
          static_cast<const Element*>(view.data) + token * view.token_stride + head * view.head_stride;
      return column < view.dim ? static_cast<float>(elements[column + i]) : 0.0F;
    };
    const int key_head = tile_.first_head / job.group;
    float row_max = -INFINITY;
    float total = 0;
    float out[4] = {};
#pragma unroll 1
    for (int key = keys.begin; key < keys.end; ++key) {
      float score = 0;
      for (int i = 0; i < 4; ++i)
        score += read(job.q, token_of(row), head_of(row), i) * read(job.k, key, key_head, i);
      for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
        score += __shfl_xor_sync(kFullMask, score, distance);
      if (job.scores.is_capped()) score = job.scores.capped(score);
      const float higher = fmaxf(row_max, score);
      const float rescale = exp2_approx((row_max - higher) * job.scores.log2_factor());
      const float weight = exp2_approx((score - higher) * job.scores.log2_factor());
      row_max = higher;
      total = total * rescale + weight;
      for (int i = 0; i < 4; ++i) out[i] = out[i] * rescale + weight * read(job.v, key, key_head, i);
    }
    if (column >= kDim) return;
    const float factor = inverse(total);
    asm volatile(
        "st.shared.v2.b32 [%0], {%1, %2};" ::"r"(place_of(row, column) + column / kBoxColumns * kBoxBytes),
        "r"(pack<Element>(out[0] * factor, out[1] * factor)),
        "r"(pack<Element>(out[2] * factor, out[3] * factor))
        : "memory");
  }

  const Task& task_;
  TileHeader tile_;
  int first_row_;
  typename Shared<kDim>::Queries& staging_;
};

}  // namespace headroom::attention::sm90

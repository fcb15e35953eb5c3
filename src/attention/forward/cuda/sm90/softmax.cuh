// The softmax of a thread's two rows in the Hopper kernel, each of which has a range of keys of its own.
#pragma once

#include "attention/forward/cuda/sm90/shared.cuh"

namespace headroom::attention::sm90 {

inline constexpr int kScores = kBlockKeys / 2;

struct Softmax : OnlineSoftmax {
  Span keys[2];

  __device__ Softmax(Span upper, Span lower) : keys{upper, lower} {}

  /// Turns a block's scores into weights, and returns the factors that rescale the earlier output.
  template <bool kCapped>
  __device__ __forceinline__ RowPair step(const ScoreOptions& options, Span block, float (&scores)[kScores]) {
    if constexpr (kCapped) cap_scores(options, scores);
    const bool on_an_edge = block.begin < ::max(keys[0].begin, keys[1].begin) ||
                            block.begin + kBlockKeys > min(block.end, min(keys[0].end, keys[1].end));
    if (any_lane(on_an_edge)) mask(block, scores);
    const RowPair rescale = raise_to(max_with(scores, options.log2_factor()));
    exponentiate<kScores>(scores, options.log2_factor());
    return rescale;
  }

  __device__ __forceinline__ void mask(Span block, float (&scores)[kScores]) const {
    const unsigned seen[2] = {entries_seen(keys[0], block, lane_id()),
                              entries_seen(keys[1], block, lane_id())};
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      if ((seen[row_of_entry(i)] >> (i / 4 * 2 + i % 2) & 1) == 0) scores[i] = -INFINITY;
    }
  }
};

}  // namespace headroom::attention::sm90

// The online softmax of Milakov and Gimelshein, as FlashAttention uses it, on MMA accumulators. A thread
// holds two rows, `lane / 4` and the one eight below, and two neighbouring columns in every eight.
#pragma once

#include "attention/common/scores.hpp"
#include "device/mma.cuh"
#include "device/warp.cuh"

namespace headroom::attention {

using namespace device;

/// Which of the thread's two rows an entry of an accumulator lies in.
__device__ constexpr int row_of_entry(int index) { return index / 2 % 2; }
__device__ inline int column_of_entry(int index) { return index / 4 * 8 + index % 2 + lane_id() % 4 * 2; }

/// One number for each of the thread's rows.
struct RowPair {
  float of[2];
};

template <int kCount>
__device__ __forceinline__ void scale_rows(float (&entries)[kCount], RowPair factors) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) entries[i] *= factors.of[row_of_entry(i)];
}

template <int kCount>
__device__ __forceinline__ void cap_scores(const ScoreOptions& options, float (&scores)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) scores[i] = options.capped(scores[i]);
}

/// All lanes of a warp call each function together. `scale` turns a score into an exponent of 2.
class OnlineSoftmax {
 public:
  /// Each row's max with these scores taken in.
  template <int kCount>
  [[nodiscard]] __device__ __forceinline__ RowPair max_with(const float (&scores)[kCount],
                                                            float scale) const {
    RowPair max{scores[0], scores[2]};
#pragma unroll
    for (int i = 1; i < kCount; ++i) max.of[row_of_entry(i)] = fmaxf(max.of[row_of_entry(i)], scores[i]);
    return {fmaxf(max_.of[0], quad_max(max.of[0]) * scale), fmaxf(max_.of[1], quad_max(max.of[1]) * scale)};
  }

  [[nodiscard]] __device__ bool is_below(RowPair max) const {
    return max.of[0] > max_.of[0] || max.of[1] > max_.of[1];
  }

  /// Returns the factors that rescale what has been summed under the earlier max.
  __device__ __forceinline__ RowPair raise_to(RowPair max) {
    const RowPair rescale{exp2_approx(max_.of[0] - max.of[0]), exp2_approx(max_.of[1] - max.of[1])};
    max_ = max;
    sum_ = {sum_.of[0] * rescale.of[0], sum_.of[1] * rescale.of[1]};
    return rescale;
  }

  /// Turns scores into weights, and adds those to the row sums.
  template <int kCount>
  __device__ __forceinline__ void exponentiate(float* scores, float scale) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const int row = row_of_entry(i);
      scores[i] = exp2_approx(fmaf(scores[i], scale, -max_.of[row]));
      scores[i + 1] = exp2_approx(fmaf(scores[i + 1], scale, -max_.of[row]));
      sum_.of[row] += scores[i] + scores[i + 1];
    }
  }

  [[nodiscard]] __device__ float max(int row) const { return max_.of[row]; }
  [[nodiscard]] __device__ float sum(int row) const { return quad_sum(sum_.of[row]); }
  [[nodiscard]] __device__ float lse(int row, float sum) const {
    return (max_.of[row] + __log2f(sum)) * kLn2;
  }

 private:
  RowPair max_{kNoMax, kNoMax};  ///< As exponents of 2.
  RowPair sum_{};                ///< Over this thread's columns.
};

/// The weights of 16 keys. Two accumulator fragments side by side have the layout of an A operand.
template <class Element>
__device__ __forceinline__ Fragment pack_weights(const float* weights) {
  return {pack<Element>(weights[0], weights[1]), pack<Element>(weights[2], weights[3]),
          pack<Element>(weights[4], weights[5]), pack<Element>(weights[6], weights[7])};
}

}  // namespace headroom::attention

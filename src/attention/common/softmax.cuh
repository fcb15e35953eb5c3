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

/// Bit i of each word says whether that row's i-th entry stays.
template <class Bits, int kCount>
__device__ __forceinline__ void hide_entries(Bits upper, Bits lower, float (&scores)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (((row_of_entry(i) == 0 ? upper : lower) >> (i / 4 * 2 + i % 2) & 1) == 0) scores[i] = -INFINITY;
  }
}

/// All lanes of a warp call each function together. As in FlashAttention-4, a row's max is raised only when a
/// weight would pass 2^8, so most blocks need no rescaling and no shuffle.
///
/// Unless `kBiased`, it takes products and a `scale` that turns them into exponents of 2. Otherwise it takes
/// whole scores, which may be too large to scale before the max is subtracted, and ignores `scale`.
template <bool kBiased = false>
class OnlineSoftmax {
 public:
  /// The largest of this thread's scores in each row.
  template <int kCount>
  [[nodiscard]] __device__ __forceinline__ static RowPair max_of(const float (&scores)[kCount], float scale) {
    float max[4] = {scores[0], scores[1], scores[2], scores[3]};
#pragma unroll
    for (int i = 4; i < kCount; ++i) max[i % 4] = fmaxf(max[i % 4], scores[i]);
    if constexpr (kBiased) scale = 1;
    return {fmaxf(max[0], max[1]) * scale, fmaxf(max[2], max[3]) * scale};
  }

  [[nodiscard]] __device__ bool is_below(RowPair max) const {
    return max.of[0] > max_.of[0] + kSlack || max.of[1] > max_.of[1] + kSlack;
  }

  /// Returns the factors that rescale what has been summed under the earlier max.
  __device__ __forceinline__ RowPair raise_to(RowPair max) {
    RowPair rescale;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float highest = quad_max(max.of[row]);
      const float raised = highest > max_.of[row] + kSlack ? highest : max_.of[row];
      rescale.of[row] = exp2_approx((max_.of[row] - raised) * kToLog2);
      max_.of[row] = raised;
      sum_.of[row] *= rescale.of[row];
    }
    return rescale;
  }

  /// Turns scores into weights, and adds those to the row sums.
  template <int kCount>
  __device__ __forceinline__ void exponentiate(float* scores, float scale) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float max = max_.of[row_of_entry(i)];
      scores[i] = exp2_approx(kBiased ? (scores[i] - max) * kLog2E : fmaf(scores[i], scale, -max));
      if (i % 2 == 1) sum_.of[row_of_entry(i)] += scores[i - 1] + scores[i];
    }
  }

  /// Whether every row of the warp has seen a key.
  [[nodiscard]] __device__ bool has_max() const {
    return !any_lane(max_.of[0] == kNoMax || max_.of[1] == kNoMax);
  }

  /// Exponentiates under the max as it stands, which saves looking for a higher one, and calls `use`. If the
  /// weights came out too large for the type, it returns false with the sums unchanged, and the scores are
  /// lost. `is_sure` says that the max has just been raised.
  template <class Element, int kCount>
  __device__ __forceinline__ bool try_to_exponentiate(float (&scores)[kCount], float scale, bool is_sure,
                                                      auto use) {
    constexpr float kLimit = std::is_same_v<Element, __half> ? 0x1p15F : 0x1p24F;
    const RowPair before = sum_;
    sum_ = {-0.0F, -0.0F};
    exponentiate<kCount>(scores, scale);
    use();
    const bool fits = !any_lane(!is_sure && fmaxf(sum_.of[0], sum_.of[1]) > kLimit);
    sum_ = fits ? RowPair{before.of[0] + sum_.of[0], before.of[1] + sum_.of[1]} : before;
    return fits;
  }

  [[nodiscard]] __device__ float max(int row) const { return max_.of[row]; }
  [[nodiscard]] __device__ float natural_max(int row) const {
    return kBiased || max_.of[row] == kNoMax ? max_.of[row] : max_.of[row] * kLn2;
  }
  [[nodiscard]] __device__ float sum(int row) const { return quad_sum(sum_.of[row]); }

 private:
  static constexpr float kToLog2 = kBiased ? kLog2E : 1;
  static constexpr float kSlack = 8 / kToLog2;

  RowPair max_{kNoMax, kNoMax};
  RowPair sum_{};  ///< Over this thread's columns.
};

/// The weights of 16 keys. Two accumulator fragments side by side have the layout of an A operand.
template <class Element>
__device__ __forceinline__ Fragment pack_weights(const float* weights) {
  return {pack<Element>(weights[0], weights[1]), pack<Element>(weights[2], weights[3]),
          pack<Element>(weights[4], weights[5]), pack<Element>(weights[6], weights[7])};
}

}  // namespace headroom::attention

// The online softmax of the two rows in which a lane of the Hopper kernel has scores.
#pragma once

#include <cmath>
#include <numbers>

#include "attention/forward/cuda/ptx.cuh"
#include "attention/forward/cuda/sm90/shared.cuh"

namespace headroom::attention::hopper {

inline constexpr int kScores = kBlockKeys / 2;

/// Of the two rows, which one entry `index` of a product belongs to.
__device__ constexpr int row_of_entry(int index) { return index / 2 % 2; }

__device__ inline float sum_over_row(float value) {
  value += __shfl_xor_sync(kAllLanes, value, 1);
  return value + __shfl_xor_sync(kAllLanes, value, 2);
}

/// What turns a score, once it is capped, into a power of 2.
__device__ inline float exponent_scale(const Job& job) {
  return (job.softcap > 0 ? job.softcap : job.scale) * std::numbers::log2e_v<float>;
}

/// Not the approximate instruction, whose error would be multiplied by the cap.
__device__ inline float capped(const Job& job, float score) {
  return tanhf(score * __fdividef(job.scale, job.softcap));
}

class Softmax {
 public:
  __device__ Softmax(Span upper, Span lower) : keys_{upper, lower} {}

  [[nodiscard]] __device__ Span keys(int row) const { return keys_[row]; }

  /// Turns a block's scores into weights, and says by what the earlier ones shrink.
  template <bool kCapped>
  __device__ __forceinline__ void take(const Job& job, Span block, float (&scores)[kScores],
                                       float (&shrink)[2]) {
    if constexpr (kCapped) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) scores[i] = capped(job, scores[i]);
    }
    const bool on_an_edge = block.begin < max(keys_[0].begin, keys_[1].begin) ||
                            block.begin + kBlockKeys > min(block.end, min(keys_[0].end, keys_[1].end));
    if (__any_sync(kAllLanes, on_an_edge)) mask(block, scores);
    const float scale = exponent_scale(job);
    float peaks[2] = {peaks_[0], peaks_[1]};
#pragma unroll
    for (int i = 0; i < kScores; ++i) peaks[row_of_entry(i)] = fmaxf(peaks[row_of_entry(i)], scores[i]);
    float shifts[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      peaks[row] = fmaxf(peaks[row], __shfl_xor_sync(kAllLanes, peaks[row], 1));
      peaks[row] = fmaxf(peaks[row], __shfl_xor_sync(kAllLanes, peaks[row], 2));
      shifts[row] = peaks[row] == -INFINITY ? 0 : __fmul_rn(peaks[row], scale);
      shrink[row] = ptx::fast_exp2(__fmul_rn(peaks_[row], scale) - shifts[row]);
      peaks_[row] = peaks[row];
      totals_[row] *= shrink[row];
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = ptx::fast_exp2(fmaf(scores[i], scale, -shifts[row_of_entry(i)]));
      totals_[row_of_entry(i)] += scores[i];
    }
  }

  /// All lanes call it together.
  [[nodiscard]] __device__ float total(int row) const { return sum_over_row(totals_[row]); }

  [[nodiscard]] __device__ float log_total(const Job& job, int row, float total) const {
    return (__fmul_rn(peaks_[row], exponent_scale(job)) + __log2f(total)) * std::numbers::ln2_v<float>;
  }

 private:
  __device__ __forceinline__ void mask(Span block, float (&scores)[kScores]) const {
    const unsigned seen[2] = {entries_seen(keys_[0], block, lane_index()),
                              entries_seen(keys_[1], block, lane_index())};
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      if ((seen[row_of_entry(i)] >> (i / 4 * 2 + i % 2) & 1) == 0) scores[i] = -INFINITY;
    }
  }

  Span keys_[2];
  float peaks_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};  ///< Of this lane's columns.
};

}  // namespace headroom::attention::hopper

// One warp's arithmetic: online softmax over 16 rows in each half of the tile, all in registers.
// A lane holds two rows of each half (`lane / 4` and eight below it) and two of every eight columns.
// `kFirst` is the first half that takes part in a step: 0 for both, 1 for the later half alone.
#pragma once

#include <cuda/std/limits>

#include <cstdint>

#include "attention/forward/cuda/ptx.cuh"
#include "attention/forward/cuda/sm80/tile.cuh"

namespace headroom::attention::mma {

constexpr unsigned kAllLanes = 0xffffffffU;
constexpr int kKeyGroups = kTileKeys / 8;
constexpr float kInfinity = ::cuda::std::numeric_limits<float>::infinity();
/// A finite first peak keeps `peak - peak` from being NaN in a row that has seen no key.
constexpr float kNoPeak = ::cuda::std::numeric_limits<float>::lowest();

struct Scores {
  float at[2][kKeyGroups][4];
};

template <int kDim>
struct RunningRows {
  float out[2][kDim / 8][4] = {};
  float peak[2][2] = {{kNoPeak, kNoPeak}, {kNoPeak, kNoPeak}};  ///< Scaled, in powers of two.
  float total[2][2] = {};                                       ///< This lane's columns only.
};

/// The row in the tile of a lane's `which`-th row of a half.
__device__ inline int tile_row(int half, int which) {
  return (half * kHalfRows) + (warp_index() * kWarpRows) + (which * 8) + (lane_index() / 4);
}

__device__ inline float max_over_row(float value) {
  value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, 1));
  return fmaxf(value, __shfl_xor_sync(kAllLanes, value, 2));
}

__device__ inline float sum_over_row(float value) {
  value += __shfl_xor_sync(kAllLanes, value, 1);
  return value + __shfl_xor_sync(kAllLanes, value, 2);
}

template <class Element, int kDim, int kFirst>
__device__ __forceinline__ void add_scores(Scores& scores, std::uint32_t shared) {
  using Layout = SharedLayout<kDim>;
  const int lane = lane_index();
  const std::uint32_t queries = shared + Layout::at((warp_index() * kWarpRows) + (lane % 16), lane / 16);
  const std::uint32_t keys = shared + Layout::kKeys + Layout::at((lane % 8) + (lane / 16 * 8), lane / 8 % 2);
#pragma unroll
  for (int chunk = 0; chunk < Layout::kRowChunks; chunk += 2) {
    ptx::Fragment q[2];
#pragma unroll
    for (int half = kFirst; half < 2; ++half) {
      q[half] = ptx::load_matrices(queries + Layout::query_at(half * kHalfRows, chunk));
    }
#pragma unroll
    for (int group = 0; group < kKeyGroups; group += 2) {
      const ptx::Fragment k = ptx::load_matrices(keys + Layout::at(group * 8, chunk));
#pragma unroll
      for (int half = kFirst; half < 2; ++half) {
        ptx::multiply_add<Element>(scores.at[half][group], q[half], k.part[0], k.part[1]);
        ptx::multiply_add<Element>(scores.at[half][group + 1], q[half], k.part[2], k.part[3]);
      }
    }
  }
}

/// Leaves the last factor, the softcap itself, to the softmax. `tanh.approx` would be too coarse for `lse`.
template <int kFirst>
__device__ __forceinline__ void cap(Scores& scores, float factor) {
#pragma unroll
  for (int half = kFirst; half < 2; ++half) {
#pragma unroll
    for (int i = 0; i < kKeyGroups * 4; ++i) {
      float& score = scores.at[half][i / 4][i % 4];
      score = tanhf(score * factor);
    }
  }
}

/// Keeps the columns from `first_column` on that lie in [begin, end) moved right by the row in the tile.
template <int kFirst>
__device__ __forceinline__ void mask(Scores& scores, int first_column, int begin, int end) {
  const int lane_column = lane_index() % 4 * 2;
#pragma unroll
  for (int row = 2 * kFirst; row < 4; ++row) {
    const int half = row / 2;
    const int which = row % 2;
    const int low = max(first_column, begin + tile_row(half, which)) - lane_column;
    const int high = end + tile_row(half, which) - lane_column;
#pragma unroll
    for (int i = 0; i < kKeyGroups * 2; ++i) {
      const int column = (i / 2 * 8) + (i % 2);
      if (column < low || column >= high) {
        scores.at[half][i / 2][(2 * which) + (i % 2)] = -kInfinity;
      }
    }
  }
}

__device__ __forceinline__ float row_peak(const float (&scores)[kKeyGroups][4], int which) {
  const int column = 2 * which;
  float peak = fmaxf(scores[0][column], scores[0][column + 1]);
#pragma unroll
  for (int group = 1; group < kKeyGroups; ++group) {
    peak = fmaxf(peak, fmaxf(scores[group][column], scores[group][column + 1]));
  }
  return max_over_row(peak);
}

template <int kDim>
__device__ __forceinline__ void raise_peak(RunningRows<kDim>& rows, int half, int which, float peak) {
  const float shrink = ptx::fast_exp2(rows.peak[half][which] - peak);
  const int column = 2 * which;
  rows.peak[half][which] = peak;
  rows.total[half][which] *= shrink;
#pragma unroll
  for (auto& group : rows.out[half]) {
    group[column] *= shrink;
    group[column + 1] *= shrink;
  }
}

/// Far into a long row the peak seldom rises, and then the whole warp skips the rescaling.
template <int kDim, int kFirst>
__device__ __forceinline__ void follow_peaks(RunningRows<kDim>& rows, const Scores& scores, float scale) {
  float peaks[4];
  bool rose = false;
#pragma unroll
  for (int row = 2 * kFirst; row < 4; ++row) {
    const float before = rows.peak[row / 2][row % 2];
    peaks[row] = fmaxf(before, row_peak(scores.at[row / 2], row % 2) * scale);
    rose |= peaks[row] > before;
  }
  if (__any_sync(kAllLanes, static_cast<int>(rose)) != 0) {
#pragma unroll
    for (int row = 2 * kFirst; row < 4; ++row) {
      raise_peak(rows, row / 2, row % 2, peaks[row]);
    }
  }
}

/// The weights of 16 keys. Two score fragments side by side have the layout of an A operand.
template <class Element, int kDim>
__device__ __forceinline__ ptx::Fragment weigh(RunningRows<kDim>& rows, const Scores& scores, int half,
                                               int group, float scale) {
  ptx::Fragment weights;
#pragma unroll
  for (int part = 0; part < 4; ++part) {
    const int which = part % 2;
    const int column = 2 * which;
    const auto& source = scores.at[half][group + (part / 2)];
    const float low = ptx::fast_exp2(fmaf(source[column], scale, -rows.peak[half][which]));
    const float high = ptx::fast_exp2(fmaf(source[column + 1], scale, -rows.peak[half][which]));
    rows.total[half][which] += low + high;
    weights.part[part] = ptx::pack<Element>(low, high);
  }
  return weights;
}

template <class Element, int kDim, int kFirst>
__device__ __forceinline__ void add_values(RunningRows<kDim>& rows, const Scores& scores, float scale,
                                           std::uint32_t shared) {
  using Layout = SharedLayout<kDim>;
  const std::uint32_t values = shared + Layout::kValues + Layout::at(lane_index() % 16, lane_index() / 16);
#pragma unroll
  for (int group = 0; group < kKeyGroups; group += 2) {
    ptx::Fragment p[2];
#pragma unroll
    for (int half = kFirst; half < 2; ++half) {
      p[half] = weigh<Element>(rows, scores, half, group, scale);
    }
#pragma unroll
    for (int chunk = 0; chunk < Layout::kRowChunks; chunk += 2) {
      const ptx::Fragment v = ptx::load_matrices_transposed(values + Layout::at(group * 8, chunk));
#pragma unroll
      for (int half = kFirst; half < 2; ++half) {
        ptx::multiply_add<Element>(rows.out[half][chunk], p[half], v.part[0], v.part[1]);
        ptx::multiply_add<Element>(rows.out[half][chunk + 1], p[half], v.part[2], v.part[3]);
      }
    }
  }
}

}  // namespace headroom::attention::mma

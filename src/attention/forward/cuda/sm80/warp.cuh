// One warp's arithmetic in the mma.sync kernel: 16 rows in each half of the tile, all in registers.
// `kFirst` is the first half that takes part in a step: 0 for both, 1 for the later half alone.
#pragma once

#include <cstdint>

#include "attention/forward/cuda/sm80/tile.cuh"

namespace headroom::attention::sm80 {

constexpr int kKeyGroups = kTileKeys / 8;

struct Scores {
  float at[2][kTileKeys / 2];
};

template <int kDim>
struct RunningRows {
  float out[2][kDim / 2] = {};
  OnlineSoftmax softmax[2];
};

/// The row in the tile of a lane's `which`-th row of a half.
__device__ inline int tile_row(int half, int which) {
  return (half * kHalfRows) + (warp_id() * kWarpRows) + (which * 8) + (lane_id() / 4);
}

template <class Element, int kDim, int kFirst>
__device__ __forceinline__ void add_scores(Scores& scores, std::uint32_t shared) {
  using Layout = SharedLayout<kDim>;
  const int lane = lane_id();
  const std::uint32_t queries = shared + Layout::at((warp_id() * kWarpRows) + (lane % 16), lane / 16);
  const std::uint32_t keys = shared + Layout::kKeys + Layout::at((lane % 8) + (lane / 16 * 8), lane / 8 % 2);
#pragma unroll
  for (int chunk = 0; chunk < Layout::kRowChunks; chunk += 2) {
    Fragment q[2];
#pragma unroll
    for (int half = kFirst; half < 2; ++half) {
      q[half] = ldmatrix(queries + Layout::query_at(half * kHalfRows, chunk));
    }
#pragma unroll
    for (int group = 0; group < kKeyGroups; group += 2) {
      const Fragment k = ldmatrix(keys + Layout::at(group * 8, chunk));
#pragma unroll
      for (int half = kFirst; half < 2; ++half) {
        mma_m16n8k16<Element>(scores.at[half] + 4 * group, q[half], k.part[0], k.part[1]);
        mma_m16n8k16<Element>(scores.at[half] + 4 * group + 4, q[half], k.part[2], k.part[3]);
      }
    }
  }
}

/// Keeps the columns from `first_column` on that lie in [begin, end) advanced right by the row in the tile.
template <int kFirst>
__device__ __forceinline__ void mask(Scores& scores, int first_column, int begin, int end) {
  const int lane_column = lane_id() % 4 * 2;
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
        scores.at[half][i / 2 * 4 + 2 * which + i % 2] = -INFINITY;
      }
    }
  }
}

/// Far into a long row the max seldom rises, and then the whole warp skips the rescaling.
template <int kDim, int kFirst>
__device__ __forceinline__ void raise_row_max(RunningRows<kDim>& rows, const Scores& scores, float scale) {
  RowPair row_max[2];
  bool rose = false;
#pragma unroll
  for (int half = kFirst; half < 2; ++half) {
    row_max[half] = rows.softmax[half].max_with(scores.at[half], scale);
    rose |= rows.softmax[half].is_below(row_max[half]);
  }
  if (!any_lane(rose)) return;
#pragma unroll
  for (int half = kFirst; half < 2; ++half)
    scale_rows(rows.out[half], rows.softmax[half].raise_to(row_max[half]));
}

template <class Element, int kDim, int kFirst>
__device__ __forceinline__ void add_values(RunningRows<kDim>& rows, Scores& scores, float scale,
                                           std::uint32_t shared) {
  using Layout = SharedLayout<kDim>;
  const std::uint32_t values = shared + Layout::kValues + Layout::at(lane_id() % 16, lane_id() / 16);
#pragma unroll
  for (int group = 0; group < kKeyGroups; group += 2) {
    Fragment p[2];
#pragma unroll
    for (int half = kFirst; half < 2; ++half) {
      rows.softmax[half].template exponentiate<8>(scores.at[half] + 4 * group, scale);
      p[half] = pack_weights<Element>(scores.at[half] + 4 * group);
    }
#pragma unroll
    for (int chunk = 0; chunk < Layout::kRowChunks; chunk += 2) {
      const Fragment v = ldmatrix_trans(values + Layout::at(group * 8, chunk));
#pragma unroll
      for (int half = kFirst; half < 2; ++half) {
        mma_m16n8k16<Element>(rows.out[half] + 4 * chunk, p[half], v.part[0], v.part[1]);
        mma_m16n8k16<Element>(rows.out[half] + 4 * chunk + 4, p[half], v.part[2], v.part[3]);
      }
    }
  }
}

}  // namespace headroom::attention::sm80

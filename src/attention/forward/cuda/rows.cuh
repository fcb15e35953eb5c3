// A warp's 16 rows of a tile, in either kernel: their online softmax, their output, and how that is stored.
#pragma once

#include <climits>

#include "attention/common/accumulators.cuh"
#include "attention/forward/cuda/bias.cuh"

namespace headroom::attention::gpu {

/// A weight of 0 does not hide a NaN in a neighbouring sequence's values, or in padding. So a row whose
/// weights are finite, and whose output is not, is worked out again, slowly, from its own keys alone. Each
/// lane takes every 32nd column, and hands it to `store`.
template <class Element, int kValueDim, bool kGeneral>
__device__ __forceinline__ void redo_row(const Launch& launch, const Tile& tile, int index, Span keys,
                                         float row_max, auto store) {
  const Job& job = launch.job;
  const Row row = row_of_tile(launch, tile, index);
  const auto start_of = [](const Heads& view, EntryToken at, int head) {
    return static_cast<const Element*>(view.data) + element_offset(view, at, head);
  };
  const Element* query = start_of(job.q, locate(job.schedule.queries, tile.sequence, row.token), row.head);
  const std::uint32_t seed = kGeneral ? dropout_seed_of(launch, tile, row) : 0;
  float out[kValueDim / kWarpSize] = {};
#pragma unroll 1
  for (int key = keys.begin; key < keys.end; ++key) {
    const float bias = bias_at(job.mask, mask_row(launch, tile, index) + key * job.mask.key_stride);
    if (bias == -INFINITY || (kGeneral && !job.dropout.keeps(seed, key))) continue;
    const EntryToken at = locate(job.schedule.keys, tile.sequence, key, job.pages);
    const float product = warp_dot(query, start_of(job.k, at, tile.key_head), job.q.dim);
    float score =
        fmaf(job.scores.is_capped() ? job.scores.capped(product) : product, job.scores.factor(), bias);
    if (job.alibi_slopes != nullptr) {
      const std::int64_t distance = tokens_of(job.schedule, tile.sequence).place_of(row.token) - key;
      score -= alibi_slope(job, tile, row) * fabsf(static_cast<float>(distance));
    }
    const float weight = exp2_approx((score - row_max) * kLog2E);
#pragma unroll
    for (int i = 0; i < kValueDim / kWarpSize; ++i) {
      const int column = i * kWarpSize + lane_id();
      if (column < job.v.dim)
        out[i] += weight * static_cast<float>(start_of(job.v, at, tile.key_head)[column]);
    }
  }
#pragma unroll
  for (int i = 0; i < kValueDim / kWarpSize; ++i) {
    if (const int column = i * kWarpSize + lane_id(); column < job.v.dim) store(column, out[i]);
  }
}

/// `keys_of(row)` gives the keys that a row of the tile sees. It is called only where a block's edge is near,
/// so that those need no registers.
template <class Element, int kValueDim, bool kGeneral>
struct WarpRows {
  float out[kValueDim / 2] = {};
  OnlineSoftmax<kGeneral> softmax;

  /// The keys that every row sees which sees any. The others' outputs are not used.
  __device__ __forceinline__ static Span keys_in_common(int warp_row, auto keys_of) {
    const Span own = keys_of(warp_row + lane_id() % kWarpRows);
    return {__reduce_max_sync(kFullMask, own.begin),
            __reduce_min_sync(kFullMask, own.end > 0 ? own.end : INT_MAX)};
  }

  __device__ static bool reaches_an_edge(KeyBlock block, int block_keys, Span in_common) {
    return block.begin < in_common.begin || block.begin + block_keys > min(block.end, in_common.end);
  }

  template <int kScores>
  __device__ __forceinline__ static void mask_edges(KeyBlock block, int warp_row, auto keys_of,
                                                    float (&scores)[kScores]) {
    using Bits = std::conditional_t<(kScores > 64), std::uint64_t, std::uint32_t>;
    const auto seen = [&](int which) {
      return static_cast<Bits>(entries_seen(keys_of(thread_row(warp_row, which)), block, lane_id()));
    };
    hide_entries(seen(0), seen(1), scores);
  }

  __device__ __forceinline__ void store(const Launch& launch, const Tile& tile, const KeyWalk& walk,
                                        int warp_row, auto keys_of) {
    const Job& job = launch.job;
    const auto dim = static_cast<int>(job.out.dim);
    const auto place_of = [&](Row row) { return locate(job.schedule.queries, tile.sequence, row.token); };
    const auto partial_of = [&](int index) { return std::int64_t{tile.part} * launch.partial.rows + index; };
    const auto out_of = [&](Row row) {
      return static_cast<Element*>(job.out.data) + element_offset(job.out, place_of(row), row.head);
    };
    RowSum totals[2] = {{softmax.natural_max(0), softmax.sum(0)}, {softmax.natural_max(1), softmax.sum(1)}};
    const Row rows[2] = {row_of_tile(launch, tile, thread_row(warp_row, 0)),
                         row_of_tile(launch, tile, thread_row(warp_row, 1))};
    const bool is_keyless[2] = {keys_of(thread_row(warp_row, 0)).end == 0,
                                keys_of(thread_row(warp_row, 1)).end == 0};
    // A value that is not finite spoils its column in every row, so half of the rows tell.
    const bool may_be_spoilt = any_lane(!is_finite_row(out, 0));
    if (any_lane((is_keyless[0] && rows[0].exists) || (is_keyless[1] && rows[1].exists))) {
#pragma unroll
      for (int i = 0; i < kValueDim / 2; ++i) out[i] = is_keyless[row_of_entry(i)] ? 0 : out[i];
    }
    RowPair factors{1, 1};
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      if (is_keyless[which]) totals[which] = {};
    }
    if (tile.part < 0) {
#pragma unroll
      for (int which = 0; which < 2; ++which) {
        const Row row = rows[which];
        const RowEnd end =
            finish_row(totals[which], job.sinks != nullptr && row.exists ? job.sinks[row.head] : -INFINITY);
        factors.of[which] = kGeneral ? end.factor * job.dropout.gain : end.factor;
        if (job.lse != nullptr && row.exists && lane_id() % 4 == 0)
          job.lse[row_index(job, place_of(row), row.head)] = end.lse;
        store_row(out, which, factors.of[which], out_of(row), row.exists ? dim : 0);
      }
    } else {
#pragma unroll
      for (int which = 0; which < 2; ++which) {
        if (!rows[which].exists) continue;
        const std::int64_t index = partial_of(thread_row(warp_row, which));
        if (lane_id() % 4 == 0) launch.partial.max_and_sum[index] = {totals[which].max, totals[which].sum};
        store_sums(out, which, launch.partial.out + index * dim, dim);
      }
    }
    if (!may_be_spoilt) return;
    const bool spoilt[2] = {rows[0].exists && isfinite(totals[0].sum) && !is_finite_row(out, 0),
                            rows[1].exists && isfinite(totals[1].sum) && !is_finite_row(out, 1)};
#pragma unroll 1
    for (int index = warp_row; index < warp_row + kWarpRows; ++index) {
      const bool is_lower = index % kWarpRows >= 8;
      if (!any_lane(lane_id() / 4 == index % 8 && (is_lower ? spoilt[1] : spoilt[0]))) continue;
      const float factor = __shfl_sync(kFullMask, is_lower ? factors.of[1] : factors.of[0], index % 8 * 4);
      const float row_max = __shfl_sync(kFullMask, is_lower ? totals[1].max : totals[0].max, index % 8 * 4);
      Element* const row = out_of(row_of_tile(launch, tile, index));
      __syncwarp();
      redo_row<Element, kValueDim, kGeneral>(launch, tile, index, intersection(keys_of(index), walk.keys),
                                             row_max, [&](int column, float value) {
                                               if (tile.part < 0) {
                                                 row[column] = static_cast<Element>(value * factor);
                                               } else {
                                                 launch.partial.out[partial_of(index) * dim + column] = value;
                                               }
                                             });
    }
  }
};

}  // namespace headroom::attention::gpu

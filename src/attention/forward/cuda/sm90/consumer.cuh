// A consumer warpgroup of the Hopper kernel, which owns 64 rows of each tile. The warpgroups share the keys
// and values and nothing else, so the tensor cores serve one while the others take their softmax or store
// their rows.
#pragma once

#include "attention/forward/cuda/sm90/shared.cuh"
#include "device/wgmma.cuh"

namespace headroom::attention::sm90 {

template <class Element, Shape kShape>
class Consumer {
  static constexpr int kKeys = kShape.block_keys;
  using Plan = TilePlan<kShape>;
  using Rows = WarpRows<Element, kShape.value_dim, kShape.is_general>;
  using Scores = float[kKeys / 2];
  using Weights = std::uint32_t[kKeys / 4];

 public:
  /// `warp` counts the consumer warps.
  __device__ Consumer(const Launch& launch, Shared<kShape>& shared, int warp)
      : launch_(launch), shared_(shared), warp_(warp), group_(warp / kGroupWarps) {}

  __device__ __forceinline__ void take(const Plan& plan) {
    const Span blocks = uniform(plan.blocks[group_]);
    find_row_keys(plan);
    Rows rows;
    skip(blocks.begin);
    if (blocks.size() > 0) walk_keys(plan, blocks, rows);
    if (any_lane(warp_row() >> launch_.tiling.pack_shift < plan.tile.tokens.size()))
      rows.store(launch_, plan.tile, plan.walk, warp_row(), keys_of());
    skip(__shfl_sync(kFullMask, plan.walk.blocks, 0) - blocks.end);
  }

 private:
  /// Tells the compiler that it is the same in every lane.
  __device__ static Span uniform(Span span) {
    return {__shfl_sync(kFullMask, span.begin, 0), __shfl_sync(kFullMask, span.end, 0)};
  }

  [[nodiscard]] __device__ int warp_row() const { return warp_ * kWarpRows; }
  [[nodiscard]] __device__ auto keys_of() const {
    return [this](int row) { return shared_.row_keys[row]; };
  }

  __device__ __forceinline__ void find_row_keys(const Plan& plan) const {
    const Schedule& schedule = launch_.job.schedule;
    const int row = warp_row() + lane_id() % kWarpRows;
    const int token = plan.tile.tokens.begin + (row >> launch_.tiling.pack_shift);
    const bool exists = token < plan.tile.tokens.end;
    SequenceTokens sequence = plan.sequence;
    if (launch_.tiling.spans_sequences && exists && token >= sequence.queries.end)
      sequence = tokens_of(schedule, sequence_of(schedule.queries, token, plan.sequences[group_]));
    __syncwarp();
    if (lane_id() < kWarpRows)
      shared_.row_keys[row] = exists ? sequence.keys_seen(schedule.window, token) : Span{};
    __syncwarp();
  }

  /// Lets blocks go by that only other warpgroups need.
  __device__ __forceinline__ void skip(int blocks) {
#pragma unroll 1
    for (; blocks > 0; --blocks) {
      shared_.key_pipeline.consumer_wait(keys_);
      release(shared_.key_pipeline, keys_);
      shared_.value_pipeline.consumer_wait(values_);
      release(shared_.value_pipeline, values_);
    }
  }

  /// What a warp keeps while it walks a tile's keys.
  struct Walk {
    const Plan& plan;
    Span blocks;
    Span in_common;  ///< The keys that all its rows see.
    Span inner;      ///< The blocks among those keys.
    BiasOf<Element, kShape> bias;
    KeyBlock next;
    bool has_max = false;

    [[nodiscard]] __device__ KeyBlock block(int index) const {
      return plan.walk.template block<kShape.is_general>(index, kKeys);
    }
  };

  __device__ __forceinline__ void walk_keys(const Plan& plan, Span blocks, Rows& rows) {
    const Span in_common = Rows::keys_in_common(warp_row(), keys_of());
    Walk walk{plan,
              blocks,
              in_common,
              uniform(plan.walk.blocks_inside(in_common, kKeys)),
              {launch_, plan.tile, warp_row(), shared_address(shared_.bias[warp_])}};
    walk.bias.prefetch(walk.next = walk.block(blocks.begin));
    shared_.query_pipelines[group_].consumer_wait(queries_);
    if constexpr (kShape.overlaps) {
      walk_with_overlap(walk, rows);
    } else {
#pragma unroll 1
      for (int index = blocks.begin; index < blocks.end; ++index) {
        Weights weights;
        weigh_block(walk, index, rows, weights);
        issue_pv(weights, rows);
        finish_pv(weights, rows);
      }
    }
  }

  /// Q K' and the softmax, while nothing else of this warpgroup runs.
  __device__ __forceinline__ void weigh_block(Walk& walk, int index, Rows& rows, Weights& weights) {
    Scores scores;
    issue_qk(scores);
    wgmma_wait<0>();
    const auto rescale = [&](RowPair factors) {
      if (index > walk.blocks.begin) scale_rows(rows.out, factors);
    };
    softmax_step(walk, index, rows, scores, rescale, [&] { convert(scores, weights); });
  }

  __device__ __forceinline__ void walk_with_overlap(Walk& walk, Rows& rows) {
    Weights weights;
    weigh_block(walk, walk.blocks.begin, rows, weights);
#pragma unroll 1
    for (int index = walk.blocks.begin + 1; index < walk.blocks.end; ++index) {
      Scores scores;
      issue_qk(scores);
      issue_pv(weights, rows);
      wgmma_wait<1>();
      bool has_risen = false;
      RowPair factors{};
      const auto rescale_later = [&](RowPair found) {
        has_risen = true;
        factors = found;
      };
      softmax_step(walk, index, rows, scores, rescale_later, [&] { fence_operands(scores); });
      finish_pv(weights, rows);
      if (has_risen) scale_rows(rows.out, factors);
      convert(scores, weights);
    }
    issue_pv(weights, rows);
    finish_pv(weights, rows);
  }

  /// Turns products into weights and calls `use`, and before that `rescale` if the row max has risen. An
  /// inner block does not look for a higher max, since there seldom is one: it is multiplied again if its
  /// weights show one.
  __device__ __forceinline__ void softmax_step(Walk& walk, int index, Rows& rows, Scores& scores,
                                               auto rescale, auto use) {
    const float scale = launch_.job.scores.scale * kLog2E;
    const bool is_inner = !kShape.is_general && index >= walk.inner.begin && index < walk.inner.end;
    const auto release_operands = [&] {
      release(shared_.key_pipeline, keys_);
      if (index + 1 == walk.blocks.end) release(shared_.query_pipelines[group_], queries_);
    };
    fence_operands(scores);
    if constexpr (kShape.is_general) release_operands();
    for (bool seeks_max = !is_inner || !walk.has_max;; seeks_max = true) {
      if (seeks_max) {
        if (!is_inner) apply_masks(walk, index, scores);
        const RowPair row_max = rows.softmax.max_of(scores, scale);
        if (any_lane(rows.softmax.is_below(row_max))) rescale(rows.softmax.raise_to(row_max));
        walk.has_max = !kShape.is_general && rows.softmax.has_max();
      }
      if constexpr (kShape.is_general) {
        rows.softmax.template exponentiate<kKeys / 2>(scores, scale);
        if (walk.bias.drops()) walk.bias.template drop<kKeys / 2>(walk.block(index).begin, scores);
        return use();
      }
      if (rows.softmax.template try_to_exponentiate<Element>(scores, scale, seeks_max, use)) break;
      redo_qk(scores);
    }
    release_operands();
  }

  __device__ __forceinline__ void apply_masks(Walk& walk, int index, Scores& scores) const {
    if constexpr (kShape.is_general) {
      const KeyBlock block = walk.next;
      if (index + 1 < walk.blocks.end) walk.next = walk.block(index + 1);
      walk.bias.apply(block, scores);
      if (Rows::reaches_an_edge(block, kKeys, walk.in_common))
        Rows::mask_edges(block, warp_row(), keys_of(), scores);
      if (index + 1 < walk.blocks.end) walk.bias.prefetch(walk.next);
    } else {
      Rows::mask_edges(walk.block(index), warp_row(), keys_of(), scores);
    }
  }

  __device__ __forceinline__ void issue_qk(Scores& scores) const {
    constexpr int kStepsPerBox = kBoxColumns / 16;
    const std::uint64_t queries = matrix_descriptor(shared_address(shared_.queries[group_][queries_.stage]));
    const std::uint64_t keys =
        advanced(matrix_descriptor(shared_address(shared_.keys)), keys_.stage * sizeof(shared_.keys[0]));
    shared_.key_pipeline.consumer_wait(keys_);
    wgmma_fence();
    wgmma_ss<Element, kKeys, false>(scores, queries, keys);
#pragma unroll
    for (int step = 1; step < kShape.dim / 16; ++step) {
      const int box = step / kStepsPerBox;
      const int within = step % kStepsPerBox * 32;
      wgmma_ss<Element, kKeys, true>(scores, advanced(queries, box * kGroupRows * kRowBytes + within),
                                     advanced(keys, box * kKeys * kRowBytes + within));
    }
    wgmma_commit();
  }

  /// The same product for this warp alone, on mma.sync, since a wgmma needs all four.
  __device__ __forceinline__ void redo_qk(Scores& scores) const {
    const int lane = lane_id();
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) scores[i] = 0;
#pragma unroll 1
    for (int chunk = 0; chunk < kShape.dim / kChunkElements; chunk += 2) {
      const Fragment q = ldmatrix(address_in(shared_.queries[group_][queries_.stage],
                                             warp_row() % kGroupRows + lane % 16, chunk + lane / 16));
      const std::uint32_t keys =
          address_in(shared_.keys[keys_.stage], lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2);
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const Fragment k = ldmatrix(keys + key * kRowBytes);
        mma_m16n8k16<Element>(scores + key / 2, q, k.part[0], k.part[1]);
        mma_m16n8k16<Element>(scores + key / 2 + 4, q, k.part[2], k.part[3]);
      }
    }
    __syncwarp();
  }

  __device__ __forceinline__ void issue_pv(Weights& weights, Rows& rows) const {
    constexpr int kWidth = kShape.value_dim < 128 ? kShape.value_dim : 128;
    constexpr int kBoxBytes = kKeys * kRowBytes;
    const std::uint64_t values = advanced(matrix_descriptor(shared_address(shared_.values), kBoxBytes),
                                          values_.stage * sizeof(shared_.values[0]));
    shared_.value_pipeline.consumer_wait(values_);
    fence_operands(rows.out);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
#pragma unroll
      for (int column = 0; column < kShape.value_dim; column += kWidth) {
        wgmma_rs<Element, kWidth>(rows.out + column / 2, weights + 4 * step,
                                  advanced(values, column / kBoxColumns * kBoxBytes + step * 16 * kRowBytes));
      }
    }
    wgmma_commit();
  }

  __device__ __forceinline__ void finish_pv(Weights& weights, Rows& rows) {
    wgmma_wait<0>();
    fence_operands(rows.out);
    fence_operands(weights);
    release(shared_.value_pipeline, values_);
  }

  __device__ __forceinline__ static void convert(const Scores& scores, Weights& weights) {
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) weights[i] = pack<Element>(scores[2 * i], scores[2 * i + 1]);
    fence_operands(weights);
  }

  const Launch& launch_;
  Shared<kShape>& shared_;
  int warp_;
  int group_;
  PipelineState<kShape.query_stages> queries_;
  PipelineState<kShape.key_stages> keys_;
  PipelineState<kShape.value_stages> values_;
};

}  // namespace headroom::attention::sm90

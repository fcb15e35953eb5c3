// A consumer warpgroup of the Hopper kernel, which owns 64 rows of each tile. The warpgroups share the keys and
// values and nothing else, so the tensor cores serve one while the others take their softmax or store their rows.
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
    // The shuffles tell the compiler that these are the same in every lane.
    const Span blocks{__shfl_sync(kFullMask, plan.blocks[group_].begin, 0), __shfl_sync(kFullMask, plan.blocks[group_].end, 0)};
    Rows rows;
    skip(blocks.begin);
    if (blocks.size() > 0) walk(plan, blocks, rows);
    if (warp_row() >> launch_.tiling.pack_shift < plan.tile.tokens.size())
      rows.store(launch_, plan.tile, plan.walk, warp_row(), keys_in(plan));
    skip(__shfl_sync(kFullMask, plan.walk.blocks, 0) - blocks.end);
  }

 private:
  [[nodiscard]] __device__ int warp_row() const { return warp_ * kWarpRows; }
  __device__ static auto keys_in(const Plan& plan) {
    return [&plan](int row) { return plan.keys[row]; };
  }

  /// Lets blocks go by that only other warpgroups need.
  __device__ __forceinline__ void skip(int blocks) {
#pragma unroll 1
    for (; blocks > 0; --blocks, ++turn_) {
      shared_.key_pipeline.consumer_wait(turn_);
      release(shared_.key_pipeline, turn_);
      shared_.value_pipeline.consumer_wait(turn_);
      release(shared_.value_pipeline, turn_);
    }
  }

  __device__ __forceinline__ void walk(const Plan& plan, Span blocks, Rows& rows) {
    const auto block_at = [&](int index) { return plan.walk.template block<kShape.is_general>(index, kKeys); };
    const Span in_common = Rows::keys_in_common(warp_row(), keys_in(plan));
    const float scale = launch_.job.scores.scale * kLog2E;
    BiasOf<Element, kShape> bias(launch_, plan.tile, warp_row(), shared_address(shared_.bias[warp_]));
    bias.prefetch(block_at(blocks.begin));
    // Leaves the scores ready for their exponentials, and returns this thread's largest.
    const auto finish_qk = [&](int index, KeyBlock block, KeyBlock next, Scores& scores) {
      fence_operands(scores);
      release(shared_.key_pipeline, turn_);
      if (index + 1 == blocks.end) release(shared_.query_pipelines[group_], query_turn_);
      bias.apply(block, scores);
      if (index + 1 < blocks.end) bias.prefetch(next);
      if (Rows::reaches_an_edge(block, kKeys, in_common)) Rows::mask_edges(block, warp_row(), keys_in(plan), scores);
      return rows.softmax.max_of(scores, scale);
    };
    const auto step_alone = [&](int index, Weights& weights) {
      Scores scores;
      const KeyBlock block = block_at(index);
      const KeyBlock next = block_at(min(index + 1, blocks.end - 1));
      issue_qk(scores);
      wgmma_wait<0>();
      const RowPair row_max = finish_qk(index, block, next, scores);
      if (any_lane(rows.softmax.is_below(row_max))) scale_rows(rows.out, rows.softmax.raise_to(row_max));
      rows.softmax.template exponentiate<kKeys / 2>(scores, scale);
      convert(scores, weights);
    };
    shared_.query_pipelines[group_].consumer_wait(query_turn_);
    if constexpr (kShape.overlaps) {
      Weights weights;
      step_alone(blocks.begin, weights);
#pragma unroll 1
      for (int index = blocks.begin + 1; index < blocks.end; ++index) {
        Scores scores;
        const KeyBlock block = block_at(index);
        const KeyBlock next = block_at(min(index + 1, blocks.end - 1));
        ++turn_;
        issue_qk(scores);
        issue_pv(turn_ - 1, weights, rows);
        wgmma_wait<1>();
        const RowPair row_max = finish_qk(index, block, next, scores);
        const bool rises = any_lane(rows.softmax.is_below(row_max));
        RowPair rescale{};
        if (rises) rescale = rows.softmax.raise_to(row_max);
        rows.softmax.template exponentiate<kKeys / 2>(scores, scale);
        fence_operands(scores);
        // Without a branch here, the assembler waits for P V before the exponentials.
        if (index + 1 < blocks.end) shared_.key_pipeline.consumer_wait(turn_ + 1);
        finish_pv(turn_ - 1, weights, rows);
        if (rises) scale_rows(rows.out, rescale);
        convert(scores, weights);
      }
      issue_pv(turn_, weights, rows);
      finish_pv(turn_++, weights, rows);
    } else {
#pragma unroll 1
      for (int index = blocks.begin; index < blocks.end; ++index, ++turn_) {
        Weights weights;
        step_alone(index, weights);
        issue_pv(turn_, weights, rows);
        finish_pv(turn_, weights, rows);
      }
    }
    ++query_turn_;
  }

  __device__ __forceinline__ void issue_qk(Scores& scores) const {
    constexpr int kStepsPerBox = kBoxColumns / 16;
    const auto& query_stage = shared_.queries[group_][shared_.query_pipelines[0].stage(query_turn_)];
    const std::uint64_t queries = matrix_descriptor(shared_address(query_stage));
    const std::uint64_t keys = matrix_descriptor(shared_address(shared_.keys[shared_.key_pipeline.stage(turn_)]));
    shared_.key_pipeline.consumer_wait(turn_);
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

  __device__ __forceinline__ void issue_pv(unsigned turn, Weights& weights, Rows& rows) const {
    constexpr int kWidth = kShape.value_dim < 128 ? kShape.value_dim : 128;
    constexpr int kBoxBytes = kKeys * kRowBytes;
    const std::uint64_t values = matrix_descriptor(shared_address(shared_.values[shared_.value_pipeline.stage(turn)]), kBoxBytes);
    shared_.value_pipeline.consumer_wait(turn);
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

  __device__ __forceinline__ void finish_pv(unsigned turn, Weights& weights, Rows& rows) const {
    wgmma_wait<0>();
    fence_operands(rows.out);
    fence_operands(weights);
    release(shared_.value_pipeline, turn);
  }

  __device__ __forceinline__ static void convert(const Scores& scores, Weights& weights) {
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) weights[i] = pack<Element>(scores[2 * i], scores[2 * i + 1]);
    fence_operands(weights);
  }

  template <int kStages>
  __device__ static void release(Pipeline<kStages>& pipeline, unsigned turn) {
    if (lane_id() == 0) pipeline.consumer_release(turn);
  }

  const Launch& launch_;
  Shared<kShape>& shared_;
  int warp_;
  int group_;
  unsigned turn_ = 0;  ///< Of the pipelines of keys and values.
  unsigned query_turn_ = 0;
};

}  // namespace headroom::attention::sm90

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
    find_row_keys(plan);
    Rows rows;
    skip(blocks.begin);
    if (blocks.size() > 0) walk(plan, blocks, rows);
    if (any_lane(warp_row() >> launch_.tiling.pack_shift < plan.tile.tokens.size()))
      rows.store(launch_, plan.tile, plan.walk, warp_row(), keys_of());
    skip(__shfl_sync(kFullMask, plan.walk.blocks, 0) - blocks.end);
  }

 private:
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
    if (lane_id() < kWarpRows) shared_.row_keys[row] = exists ? sequence.keys_seen(schedule.window, token) : Span{};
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

  __device__ __forceinline__ void walk(const Plan& plan, Span blocks, Rows& rows) {
    const auto block_at = [&](int index) { return plan.walk.template block<kShape.is_general>(index, kKeys); };
    const Span in_common = Rows::keys_in_common(warp_row(), keys_of());
    Span inner = plan.walk.blocks_inside(in_common, kKeys);
    inner = {__shfl_sync(kFullMask, inner.begin, 0), __shfl_sync(kFullMask, inner.end, 0)};
    const float scale = launch_.job.scores.scale * kLog2E;
    BiasOf<Element, kShape> bias(launch_, plan.tile, warp_row(), shared_address(shared_.bias[warp_]));
    KeyBlock next = block_at(blocks.begin);
    bias.prefetch(next);
    bool has_max = false;
    // Turns products into weights and calls `use`, and before that `rescale` if the output so far must shrink.
    const auto softmax_step = [&](int index, Scores& scores, auto rescale, auto use) {
      fence_operands(scores);
      const bool is_inner = !kShape.is_general && index >= inner.begin && index < inner.end;
      const auto release_operands = [&] {
        release(shared_.key_pipeline, keys_);
        if (index + 1 == blocks.end) release(shared_.query_pipelines[group_], queries_);
      };
      if constexpr (!kShape.is_optimistic) release_operands();
      bool is_exact = !kShape.is_optimistic || !is_inner || !has_max;
      for (;;) {
        if (is_exact) {
          if constexpr (kShape.is_general) {
            const KeyBlock block = next;
            if (index + 1 < blocks.end) next = block_at(index + 1);
            bias.apply(block, scores);
            if (Rows::reaches_an_edge(block, kKeys, in_common)) Rows::mask_edges(block, warp_row(), keys_of(), scores);
            if (index + 1 < blocks.end) bias.prefetch(next);
          } else if (!is_inner) {
            Rows::mask_edges(block_at(index), warp_row(), keys_of(), scores);
          }
          const RowPair row_max = rows.softmax.max_of(scores, scale);
          if (any_lane(rows.softmax.is_below(row_max))) rescale(rows.softmax.raise_to(row_max));
          if constexpr (kShape.is_optimistic) has_max = rows.softmax.has_max();
        }
        if (rows.softmax.template try_to_exponentiate<Element>(scores, scale, is_exact, use)) break;
        redo_qk(scores);
        is_exact = true;
      }
      if constexpr (kShape.is_optimistic) release_operands();
    };
    shared_.query_pipelines[group_].consumer_wait(queries_);
    if constexpr (kShape.overlaps) {
      Weights weights;
      {
        Scores scores;
        issue_qk(scores);
        wgmma_wait<0>();
        softmax_step(blocks.begin, scores, [](RowPair) {}, [&] { convert(scores, weights); });
      }
#pragma unroll 1
      for (int index = blocks.begin + 1; index < blocks.end; ++index) {
        Scores scores;
        issue_qk(scores);
        issue_pv(weights, rows);
        wgmma_wait<1>();
        bool rises = false;
        RowPair factors{};
        softmax_step(index, scores, [&](RowPair found) { rises = true, factors = found; }, [&] { fence_operands(scores); });
        // Without a branch here, the assembler waits for P V before the exponentials.
        if (!kShape.is_optimistic && index + 1 < blocks.end) shared_.key_pipeline.consumer_wait(keys_);
        finish_pv(weights, rows);
        if (rises) scale_rows(rows.out, factors);
        convert(scores, weights);
      }
      issue_pv(weights, rows);
      finish_pv(weights, rows);
    } else {
#pragma unroll 1
      for (int index = blocks.begin; index < blocks.end; ++index) {
        Scores scores;
        Weights weights;
        issue_qk(scores);
        wgmma_wait<0>();
        softmax_step(index, scores, [&](RowPair factors) { if (index > blocks.begin) scale_rows(rows.out, factors); },
                     [&] { convert(scores, weights); });
        issue_pv(weights, rows);
        finish_pv(weights, rows);
      }
    }
  }

  __device__ __forceinline__ void issue_qk(Scores& scores) const {
    constexpr int kStepsPerBox = kBoxColumns / 16;
    const std::uint64_t queries = matrix_descriptor(shared_address(shared_.queries[group_][queries_.stage]));
    const std::uint64_t keys = advanced(matrix_descriptor(shared_address(shared_.keys)), keys_.stage * sizeof(shared_.keys[0]));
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
    const auto place_of = [](const auto& boxes, int row, int chunk) {
      return shared_address(boxes[chunk / 8][row]) + (chunk % 8 ^ row % 8) * kChunkBytes;
    };
    const int lane = lane_id();
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) scores[i] = 0;
#pragma unroll 1
    for (int chunk = 0; chunk < kShape.dim / kChunkElements; chunk += 2) {
      const Fragment q = ldmatrix(place_of(shared_.queries[group_][queries_.stage], warp_row() % kGroupRows + lane % 16, chunk + lane / 16));
      const std::uint32_t keys = place_of(shared_.keys[keys_.stage], lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2);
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
    const std::uint64_t values =
        advanced(matrix_descriptor(shared_address(shared_.values), kBoxBytes), values_.stage * sizeof(shared_.values[0]));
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

  template <int kStages>
  __device__ static void release(Pipeline<kStages>& pipeline, PipelineState<kStages>& state) {
    if (lane_id() == 0) pipeline.consumer_release(state);
    state.advance();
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

// The four producer warps of the Hopper kernel, which run ahead of its arithmetic. One plans tiles, and the
// others load their queries, keys and values.
#pragma once

#include <climits>

#include "attention/forward/cuda/sm90/shared.cuh"

namespace headroom::attention::sm90 {

/// Lane g finds the keys of warpgroup g.
template <Shape kShape>
__device__ __forceinline__ void plan_tile(const Launch& launch, int work, TilePlan<kShape>& plan) {
  const Schedule& schedule = launch.job.schedule;
  const Tile tile = find_tile(schedule, launch.tiling, work);
  const SequenceTokens sequence = tokens_of(schedule, tile.sequence);
  if (lane_id() == 0) {
    plan.tile = tile;
    plan.sequence = sequence;
  }
  const int group_tokens = kGroupRows >> launch.tiling.pack_shift;
  const int first = tile.tokens.begin + lane_id() * group_tokens;
  const Span tokens = intersection({first, first + group_tokens}, tile.tokens);
  Span own = keys_of_tokens(sequence, schedule.window, tokens);
  if (launch.tiling.spans_sequences && tokens.size() > 0) {
    plan.sequences[lane_id()] = sequence_of(schedule.queries, first, tile.sequence);
    own = keys_of_run(schedule, plan.sequences[lane_id()], tokens);
  }
  __syncwarp();
  const Span keys{__reduce_min_sync(kFullMask, own.size() > 0 ? own.begin : INT_MAX),
                  __reduce_max_sync(kFullMask, own.size() > 0 ? own.end : 0)};
  const BlockList list = kShape.is_general ? launch.mask.list_of(launch.job, plan.tile) : BlockList{};
  const KeyWalk walk = plan_walk(launch.tiling, kShape.block_keys, keys, plan.tile.part, list);
  if (lane_id() == 0) plan.walk = walk;
  if (lane_id() < kShape.groups) plan.blocks[lane_id()] = walk.blocks_of(own, kShape.block_keys);
}

/// Lane g serves warpgroup g, and each waits only for its own.
template <Shape kShape>
__device__ __forceinline__ void load_queries(const Task& task, Shared<kShape>& shared) {
  const int group = lane_id();
  PipelineState<kShape.query_stages> state;
  if (group == 0) tma_prefetch_map(task.q);
  shared.plans.for_each([&](const TilePlan<kShape>& plan) {
    if (group < kShape.groups && plan.blocks[group].size() > 0) {
      const Tile& tile = plan.tile;
      const int token = tile.tokens.begin + (group * kGroupRows >> task.launch.tiling.pack_shift);
      const int entry = locate(task.launch.job.schedule.queries, tile.sequence, token).entry;
      // With one stage, the load cannot start until the last tile's final Q K', which is too late for DRAM.
      for (int column = 0; kShape.query_stages == 1 && column < kShape.dim; column += kBoxColumns)
        tma_prefetch(task.q, {column, tile.first_in_group, tile.key_head, token, entry});
      auto& pipeline = shared.query_pipelines[group];
      Mbarrier& full = pipeline.producer_acquire(state);
      auto& stage = shared.queries[group][state.stage];
      state.advance();
      full.arrive_expect_tx(sizeof(stage));
      for (int column = 0; column < kShape.dim; column += kBoxColumns)
        tma_load(task.q, {column, tile.first_in_group, tile.key_head, token, entry},
                 stage[column / kBoxColumns], full);
    }
    __syncwarp();
  });
}

/// Each lane loads the part of the block that lies in one page. Keys that are not paged are all lane 0's.
template <Shape kShape, int kBoxes>
__device__ __forceinline__ void load_block(const Task& task, const CUtensorMap& map,
                                           const TilePlan<kShape>& plan, int first_key,
                                           std::byte (&stage)[kBoxes][kShape.block_keys][kRowBytes],
                                           Mbarrier& full) {
  const Job& job = task.launch.job;
  if (lane_id() == 0) full.arrive_expect_tx(sizeof(stage));
  const int row = lane_id() * task.box_keys;
  if (row < kShape.block_keys) {
    EntryToken at = locate(job.schedule.keys, plan.tile.sequence, first_key);
    if (kShape.is_general && job.pages.pages != nullptr) {
      // A box outside the keys would name a page that the sequence may not have, so it is taken from outside
      // k.
      const bool is_seen =
          intersection({first_key + row, first_key + row + task.box_keys}, plan.walk.keys).size() > 0;
      at = is_seen ? locate(job.schedule.keys, plan.tile.sequence, first_key + row, job.pages)
                   : EntryToken{-1, 0};
    }
#pragma unroll
    for (int box = 0; box < kBoxes; ++box)
      tma_load(map, {box * kBoxColumns, plan.tile.key_head, at.token, at.entry}, stage[box][row], full,
               l2_policy(task.streams_keys));
  }
  __syncwarp();
}

template <Shape kShape>
__device__ __forceinline__ void load_keys(const Task& task, Shared<kShape>& shared) {
  PipelineState<kShape.key_stages> state;
  if (lane_id() == 0) tma_prefetch_map(task.k);
  shared.plans.for_each([&](const TilePlan<kShape>& plan) {
    const int blocks = plan.walk.blocks;
    if (blocks <= kDrawAhead && lane_id() == 0) shared.plans.may_draw.arrive();
#pragma unroll 1
    for (int index = 0; index < blocks; ++index, state.advance()) {
      const KeyBlock block = plan.walk.template block<kShape.is_general>(index, kShape.block_keys);
      Mbarrier& full = shared.key_pipeline.producer_acquire(state);
      load_block(task, task.k, plan, block.begin, shared.keys[state.stage], full);
      if (index + 1 == blocks - kDrawAhead && lane_id() == 0) shared.plans.may_draw.arrive();
    }
  });
}

/// An aligned block may reach into a cache's unused slots, which can hold NaN. Those rows are cleared, to
/// spare the consumers their slow way of dealing with that.
template <Shape kShape>
__device__ __forceinline__ void load_values(const Task& task, Shared<kShape>& shared) {
  PipelineState<kShape.value_stages> state;
  unsigned edges = 0;
  if (lane_id() == 0) tma_prefetch_map(task.v);
  shared.plans.for_each([&](const TilePlan<kShape>& plan) {
#pragma unroll 1
    for (int index = 0; index < plan.walk.blocks; ++index, state.advance()) {
      const KeyBlock block = plan.walk.template block<kShape.is_general>(index, kShape.block_keys);
      Mbarrier& full = shared.value_pipeline.producer_acquire(state);
      auto& stage = shared.values[state.stage];
      const Span keys = plan.walk.keys;
      const bool is_edge = kShape.is_general && task.launch.job.pages.pages != nullptr &&
                           (block.begin < keys.begin || block.end > keys.end);
      load_block(task, task.v, plan, block.begin, stage, is_edge ? shared.edge_arrived : full);
      if (!is_edge) continue;
      shared.edge_arrived.wait(edges++ % 2);
      constexpr int kRowChunks = kRowBytes / kChunkBytes;
#pragma unroll 1
      for (int chunk = lane_id(); chunk < static_cast<int>(sizeof(stage)) / kChunkBytes; chunk += kWarpSize) {
        const int key = block.begin + chunk / kRowChunks % kShape.block_keys;
        if (key < keys.begin || key >= keys.end) reinterpret_cast<uint4*>(stage)[chunk] = {};
      }
      fence_proxy_async();
      __syncwarp();
      if (lane_id() == 0) full.arrive();
    }
  });
}

}  // namespace headroom::attention::sm90

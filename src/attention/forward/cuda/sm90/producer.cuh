// The four producer warps of the Hopper kernel, which run ahead of its arithmetic. One plans tiles, and the others
// load their queries, keys and values.
#pragma once

#include <climits>

#include "attention/forward/cuda/sm90/shared.cuh"

namespace headroom::attention::sm90 {

/// The next tile is drawn this many blocks before the last is loaded. Any sooner, and an SM would hold on to work
/// that an idle one could do.
inline constexpr int kDrawAhead = 3;

template <Shape kShape>
__device__ __forceinline__ void plan_tile(const Launch& launch, int work, TilePlan<kShape>& plan) {
  const Schedule& schedule = launch.job.schedule;
  const Tile tile = find_tile(schedule, launch.tiling, work);
  if (lane_id() == 0) plan.tile = tile;
  int sequence = tile.sequence;
  Span own{INT_MAX, 0};  // Lane g has the keys of warpgroup g.
#pragma unroll 2
  for (int first = 0; first < kShape.rows(); first += kWarpSize) {
    const int token = tile.tokens.begin + ((first + lane_id()) >> launch.tiling.pack_shift);
    if (launch.tiling.spans_sequences) sequence = sequence_of(schedule.queries, token, sequence);
    const Span keys = token < tile.tokens.end ? tokens_of(schedule, sequence).keys_seen(schedule.window, token) : Span{};
    plan.keys[first + lane_id()] = keys;
    const Span all{__reduce_min_sync(kFullMask, keys.end > 0 ? keys.begin : INT_MAX), __reduce_max_sync(kFullMask, keys.end)};
    if (lane_id() == first / kGroupRows) own = {min(own.begin, all.begin), max(own.end, all.end)};
  }
  __syncwarp();
  const Span keys{__reduce_min_sync(kFullMask, own.begin), __reduce_max_sync(kFullMask, own.end)};
  const BlockList list = kShape.is_general ? launch.mask.list_of(launch.job, plan.tile) : BlockList{};
  const KeyWalk walk = plan_walk(launch.tiling, kShape.block_keys, keys, plan.tile.split, list);
  if (lane_id() == 0) plan.walk = walk;
  if (lane_id() < kShape.groups) plan.blocks[lane_id()] = walk.blocks_of(own, kShape.block_keys);
}

/// Every block draws until it gets no work, so the counter makes one whole turn and is 0 for the next launch.
__device__ inline int draw_work(const Task& task, unsigned* counters, int previous) {
  if (task.counter == kCounters) return previous + static_cast<int>(gridDim.x);
  const unsigned drawn = lane_id() == 0 ? atomicInc(counters + task.counter, task.launch.tiling.work_items() - 1) : 0;
  return static_cast<int>(gridDim.x + __shfl_sync(kFullMask, drawn, 0));
}

template <Shape kShape>
__device__ __forceinline__ void plan_tiles(const Task& task, unsigned* counters, Shared<kShape>& shared) {
  auto work = static_cast<int>(blockIdx.x);
#pragma unroll 1
  for (unsigned turn = 0;; ++turn) {
    Mbarrier& planned = shared.plan_pipeline.producer_acquire(turn);
    TilePlan<kShape>& plan = shared.plans[shared.plan_pipeline.stage(turn)];
    const bool is_last = work >= task.launch.tiling.work_items();
    if (lane_id() == 0) plan.is_last = is_last;
    if (!is_last) plan_tile(task.launch, work, plan);
    planned.arrive();
    if (is_last) return;
    shared.may_draw.wait(turn % 2);
    work = draw_work(task, counters, work);
  }
}

/// Lane g serves warpgroup g, and each waits only for its own.
template <Shape kShape>
__device__ __forceinline__ void load_queries(const Task& task, Shared<kShape>& shared) {
  const int group = lane_id();
  unsigned turn = 0;
  if (group == 0) tma_prefetch_map(task.q);
  shared.for_each_plan([&](const TilePlan<kShape>& plan) {
    if (group < kShape.groups && plan.blocks[group].size() > 0) {
      const Tile& tile = plan.tile;
      const int token = tile.tokens.begin + (group * kGroupRows >> task.launch.tiling.pack_shift);
      const int entry = locate(task.launch.job.schedule.queries, tile.sequence, token).entry;
      // With one stage, the load cannot start until the last tile's final Q K', which is too late for DRAM.
      for (int column = 0; kShape.query_stages == 1 && turn > 0 && column < kShape.dim; column += kBoxColumns)
        tma_prefetch(task.q, {column, tile.first_in_group, tile.key_head, token, entry});
      auto& pipeline = shared.query_pipelines[group];
      Mbarrier& full = pipeline.producer_acquire(turn);
      auto& stage = shared.queries[group][pipeline.stage(turn++)];
      full.arrive_expect_tx(sizeof(stage));
      for (int column = 0; column < kShape.dim; column += kBoxColumns)
        tma_load(task.q, {column, tile.first_in_group, tile.key_head, token, entry}, stage[column / kBoxColumns], full);
    }
    __syncwarp();
  });
}

/// Each lane loads the part of the block that lies in one page. Keys that are not paged are all lane 0's.
template <Shape kShape, int kBoxes>
__device__ __forceinline__ void load_block(const Task& task, const CUtensorMap& map, const TilePlan<kShape>& plan,
                                           int first_key, std::byte (&stage)[kBoxes][kShape.block_keys][kRowBytes],
                                           Mbarrier& full) {
  const Job& job = task.launch.job;
  if (lane_id() == 0) full.arrive_expect_tx(sizeof(stage));
  const int row = lane_id() * task.box_keys;
  if (row < kShape.block_keys) {
    EntryToken at = locate(job.schedule.keys, plan.tile.sequence, first_key);
    if (kShape.is_general && job.pages.pages != nullptr) {
      // A box outside the keys would name a page that the sequence may not have, so it is taken from outside k.
      const bool is_seen = intersection({first_key + row, first_key + row + task.box_keys}, plan.walk.keys).size() > 0;
      at = is_seen ? locate(job.schedule.keys, plan.tile.sequence, first_key + row, job.pages) : EntryToken{-1, 0};
    }
#pragma unroll
    for (int box = 0; box < kBoxes; ++box)
      tma_load(map, {box * kBoxColumns, plan.tile.key_head, at.token, at.entry}, stage[box][row], full);
  }
  __syncwarp();
}

template <Shape kShape>
__device__ __forceinline__ void load_keys(const Task& task, Shared<kShape>& shared) {
  unsigned turn = 0;
  if (lane_id() == 0) tma_prefetch_map(task.k);
  shared.for_each_plan([&](const TilePlan<kShape>& plan) {
    const int blocks = plan.walk.blocks;
    if (blocks <= kDrawAhead && lane_id() == 0) shared.may_draw.arrive();
#pragma unroll 1
    for (int index = 0; index < blocks; ++index, ++turn) {
      const KeyBlock block = plan.walk.template block<kShape.is_general>(index, kShape.block_keys);
      Mbarrier& full = shared.key_pipeline.producer_acquire(turn);
      load_block(task, task.k, plan, block.begin, shared.keys[shared.key_pipeline.stage(turn)], full);
      if (index + 1 == blocks - kDrawAhead && lane_id() == 0) shared.may_draw.arrive();
    }
  });
}

/// An aligned block may reach into a cache's unused slots, which can hold NaN. Those rows are cleared, to spare
/// the consumers their slow way of dealing with that.
template <Shape kShape>
__device__ __forceinline__ void load_values(const Task& task, Shared<kShape>& shared) {
  unsigned turn = 0;
  unsigned edges = 0;
  if (lane_id() == 0) tma_prefetch_map(task.v);
  shared.for_each_plan([&](const TilePlan<kShape>& plan) {
#pragma unroll 1
    for (int index = 0; index < plan.walk.blocks; ++index, ++turn) {
      const KeyBlock block = plan.walk.template block<kShape.is_general>(index, kShape.block_keys);
      Mbarrier& full = shared.value_pipeline.producer_acquire(turn);
      auto& stage = shared.values[shared.value_pipeline.stage(turn)];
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

// The producer warps of the Hopper kernel, which run ahead of its arithmetic: one plans tiles, the other
// loads them.
#pragma once

#include <climits>

#include "attention/forward/cuda/sm90/shared.cuh"

namespace headroom::attention::sm90 {

/// Each lane finds the keys of four neighbouring rows.
__device__ inline void plan_tile(const Task& task, WorkItem item, TilePlan& plan) {
  constexpr int kRowsEach = kTileRows / kWarpSize;
  const int first_token = item.tile * (kTileRows >> task.pack_shift);
  int sequence = 0;
  int begin = INT_MAX;
  int end = 0;
#pragma unroll 1
  for (int row = lane_id() * kRowsEach; row < (lane_id() + 1) * kRowsEach; ++row) {
    const int token = first_token + (row >> task.pack_shift);
    sequence = sequence_of(task.job.schedule.queries, token, sequence);
    const Span keys = plan.keys[row] = keys_seen(task.job.schedule, sequence, token);
    if (keys.end > 0) begin = min(begin, keys.begin);
    end = max(end, keys.end);
  }
  begin = __reduce_min_sync(kFullMask, begin);
  end = __reduce_max_sync(kFullMask, end);
  if (lane_id() == 0)
    plan.header = {first_token,
                   item.head_pack << task.pack_shift,
                   {begin, end},
                   end == 0 ? 0 : ceil_div(end - begin, kBlockKeys)};
}

/// Every block draws until it gets no work, so the counter makes one whole turn and is 0 for the next launch.
__device__ inline int draw_work(const Task& task, unsigned* counters, int previous) {
  if (task.counter == kCounters) return previous + static_cast<int>(gridDim.x);
  const unsigned drawn = lane_id() == 0 ? atomicInc(counters + task.counter, task.order.size() - 1) : 0;
  return static_cast<int>(gridDim.x + __shfl_sync(kFullMask, drawn, 0));
}

template <int kDim>
__device__ void plan_tiles(const Task& task, unsigned* counters, Shared<kDim>& shared) {
  auto work = static_cast<int>(blockIdx.x);
  for (unsigned turn = 0; work < task.order.size(); ++turn) {
    Mbarrier& planned = shared.plan_pipeline.producer_acquire(turn);
    TilePlan& plan = shared.plans[shared.plan_pipeline.stage(turn)];
    if (turn > 0) work = draw_work(task, counters, work);
    if (work < task.order.size()) {
      plan_tile(task, task.order[work], plan);
    } else if (lane_id() == 0) {
      plan.header.blocks = -1;
    }
    planned.arrive();
  }
}

template <int kDim>
__device__ void load_queries(const Task& task, const TileHeader& tile, unsigned turn, Shared<kDim>& shared) {
  Mbarrier& full = shared.query_pipeline.producer_acquire(turn);
  if (tile.blocks == 0) return full.arrive();
  auto& slot = shared.queries[shared.query_pipeline.stage(turn)];
  full.arrive_expect_tx(sizeof(slot));
  for (int group = 0; group < kGroups; ++group) {
    const int token = tile.first_token + (group * kGroupRows >> task.pack_shift);
    for (int box = 0; box < Shared<kDim>::kBoxes; ++box)
      tma_load(task.q, {box * kBoxColumns, tile.first_head, token}, slot[group][box], full);
  }
}

/// For one thread. A block's values are needed only once the next block's keys are, whichever tile those are
/// for.
template <int kDim>
__device__ void load_tiles(const Task& task, Shared<kDim>& shared) {
  const auto load = [](const CUtensorMap& map, auto& pipeline, auto& slots, unsigned turn, int3 at) {
    Mbarrier& full = pipeline.producer_acquire(turn);
    auto& slot = slots[pipeline.stage(turn)];
    full.arrive_expect_tx(sizeof(slot));
    for (int box = 0; box < Shared<kDim>::kBoxes; ++box)
      tma_load(map, {box * kBoxColumns, at.y, at.z}, slot[box], full);
  };
  unsigned keys_done = 0;
  unsigned values_done = 0;
  int3 last_keys{};
  const auto catch_up_values = [&] {
    if (values_done != keys_done)
      load(task.v, shared.value_pipeline, shared.values, values_done++, last_keys);
  };
  for (unsigned turn = 0;; ++turn) {
    shared.plan_pipeline.consumer_wait(turn);
    const TileHeader tile = shared.plans[shared.plan_pipeline.stage(turn)].header;
    shared.plan_pipeline.consumer_release(turn);
    if (tile.blocks <= 0) catch_up_values();
    if (tile.blocks < 0) return;
    load_queries(task, tile, turn, shared);
    const int head = tile.first_head / task.job.group;
    for (int block = 0; block < tile.blocks; ++block) {
      const int3 keys{0, head, key_block(tile.keys, block).begin};
      load(task.k, shared.key_pipeline, shared.keys, keys_done, keys);
      catch_up_values();
      ++keys_done;
      last_keys = keys;
    }
  }
}

}  // namespace headroom::attention::sm90

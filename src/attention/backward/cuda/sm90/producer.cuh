// The producer warps of the Hopper backward kernel. One plans tiles, one loads their rows, and one their
// columns.
#pragma once

#include <climits>

#include "attention/backward/cuda/sm90/shared.cuh"

namespace headroom::attention::gpu::backward::hopper {

template <Shape kShape>
__device__ __forceinline__ Block block_of(const Launch& launch, const TilePlan<kShape>& plan, int step) {
  return plan.walk.template block<kShape.side>(step, kBlock,
                                               kShape.is_general && launch.plan.tiling.aligns_blocks);
}

/// Each lane asks about a step of its own.
template <Shape kShape>
__device__ __forceinline__ unsigned flags_of(const Launch& launch, const TilePlan<kShape>& plan, int step) {
  if (step >= plan.walk.steps.end) return 0;
  const Block block = block_of(launch, plan, step);
  unsigned flags = 0;
#pragma unroll 1
  for (int group = 0; group < kShape.groups; ++group) {
    flags |= step_flags<kShape.side, kShape.is_general>(launch, plan.tile, plan.origins[group],
                                                        plan.reaches[group], block, kBlock)
             << kFlagBits * group;
  }
  return flags;
}

/// Lane g finds the columns of warpgroup g.
template <Shape kShape>
__device__ __forceinline__ void plan_tile(const Launch& launch, int work, int turn, TilePlan<kShape>& plan) {
  const Tile tile = find_rows<kShape.side>(launch.plan, work);
  if (lane_id() == 0) plan.tile = tile;
  Span own;
  if (lane_id() < kShape.groups) {
    const int origin =
        origin_of<kShape.side>(launch.plan, tile) + (lane_id() + turn) % kShape.groups * kGroupRows;
    plan.origins[lane_id()] = origin;
    own = (plan.reaches[lane_id()] = reach_of(launch.plan, tile, {origin, origin + kGroupRows})).any;
  }
  __syncwarp();
  const Span columns{__reduce_min_sync(kFullMask, own.size() > 0 ? own.begin : INT_MAX),
                     __reduce_max_sync(kFullMask, own.size() > 0 ? own.end : 0)};
  if (lane_id() == 0)
    plan.walk = plan_walk<kShape.side>(launch.plan, plan.tile, launch.job.group, columns, kBlock);
  __syncwarp();
  int visits = plan.walk.steps.size();
  if (kShape.is_general && launch.mask.entries != nullptr) {
    visits = 0;
#pragma unroll 1
    for (int first = plan.walk.steps.begin; first < plan.walk.steps.end; first += kWarpSize)
      visits += __popc(__ballot_sync(kFullMask, flags_of(launch, plan, first + lane_id()) != 0));
  }
  if (lane_id() == 0) plan.visits = visits;
}

/// Lane g serves warpgroup g, and each waits only for its own.
template <Shape kShape>
__device__ __forceinline__ void load_rows(const Task& task, Shared<kShape>& shared) {
  constexpr bool kOfQueries = kShape.side == Side::kQueries;
  const int group = lane_id();
  PipelineState<1> state;
  if (group < 2) tma_prefetch_map(task.rows[group]);
  shared.plans.for_each([&](const TilePlan<kShape>& plan) {
    if (group < kShape.groups && plan.is_used_by(group)) {
      const EntryToken at =
          locate(task.launch.plan.schedule.queries, plan.tile.sequence, plan.origins[group]);
      const int head = kOfQueries ? plan.walk.first_head : plan.tile.key_head;
      for (int row = 0; kOfQueries && row <= kGroupRows; row += kGroupRows / 2) {
        const int token = clamped(at.token + row, plan.tile.tokens.begin, plan.tile.tokens.end - 1);
        prefetch_line(task.launch.job.lse + row_index(task.launch.job, {at.entry, token}, head));
      }
      Mbarrier& full = shared.row_pipelines[group].producer_acquire(state);
      auto& stage = shared.rows[group];
      state.advance();
      full.arrive_expect_tx(sizeof(stage));
      for (int operand = 0; operand < kShape.row_operands(); ++operand) {
        for (int box = 0; box < kShape.dim / kBoxColumns; ++box)
          tma_load(task.rows[operand], {box * kBoxColumns, head, at.token, at.entry}, stage[operand][box],
                   full, l2_policy(false));
      }
    }
    __syncwarp();
  });
}

template <Shape kShape>
__device__ __forceinline__ void load_step(const Task& task, Shared<kShape>& shared, const Tile& tile,
                                          const Step& step, PipelineState<kShape.column_stages> state) {
  Mbarrier& full = shared.column_pipeline.producer_acquire(state);
  if (lane_id() == 0) {
    shared.steps[state.stage] = step;
    auto& stage = shared.columns[state.stage];
    full.arrive_expect_tx(sizeof(stage));
    const EntryToken at = locate(task.launch.plan.schedule.keys, tile.sequence, step.block.origin);
    const int head = kShape.side == Side::kQueries ? tile.key_head : step.block.head;
    for (int operand = 0; operand < 2; ++operand) {
      for (int box = 0; box < kShape.dim / kBoxColumns; ++box)
        tma_load(task.columns[operand], {box * kBoxColumns, head, at.token, at.entry}, stage[operand][box],
                 full, l2_policy(false));
    }
  }
  __syncwarp();
  if constexpr (Shared<kShape>::kStatFields > 0) {
#pragma unroll 1
    for (int column = lane_id(); column < kBlock; column += kWarpSize) {
      for (int field = 0; field < Shared<kShape>::kStatFields; ++field)
        shared.stats_of(state.stage).copy(task.launch, tile.sequence, step.block, field, column);
    }
    full.arrive_after_copies();
  }
}

template <Shape kShape>
__device__ __forceinline__ void load_columns(const Task& task, Shared<kShape>& shared) {
  const Launch& launch = task.launch;
  PipelineState<kShape.column_stages> state;
  if (lane_id() < 2) tma_prefetch_map(task.columns[lane_id()]);
  shared.plans.for_each([&](const TilePlan<kShape>& plan) {
    const bool skips = kShape.is_general && launch.mask.entries != nullptr;
    int left = plan.visits;
    if (left <= sm90::kDrawAhead && lane_id() == 0) shared.plans.may_draw.arrive();
#pragma unroll 1
    for (int first = plan.walk.steps.begin; left > 0; first += kWarpSize) {
      const unsigned flags = flags_of(launch, plan, first + lane_id());
      unsigned wanted = __ballot_sync(kFullMask, skips ? flags != 0 : lane_id() < left);
#pragma unroll 1
      for (; wanted != 0; wanted &= wanted - 1, state.advance()) {
        const int lane = __ffs(static_cast<int>(wanted)) - 1;
        load_step(task, shared, plan.tile,
                  {block_of(launch, plan, first + lane), __shfl_sync(kFullMask, flags, lane)}, state);
        if (--left == sm90::kDrawAhead && lane_id() == 0) shared.plans.may_draw.arrive();
      }
    }
  });
  cp_async_wait_all();
}

}  // namespace headroom::attention::gpu::backward::hopper

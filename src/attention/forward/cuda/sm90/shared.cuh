// The shape of the Hopper kernel's tiles, and its shared memory: nearly all that an SM has.
#pragma once

#include <cstddef>

#include "attention/forward/cuda/rows.cuh"
#include "attention/forward/cuda/sm90/task.hpp"
#include "device/pipeline.cuh"
#include "device/tma.cuh"

namespace headroom::attention::sm90 {

inline constexpr int kGroupThreads = 128;
inline constexpr int kGroupWarps = kGroupThreads / kWarpSize;
inline constexpr int kRowBytes = 2 * kBoxColumns;

struct Shape {
  int dim;
  int value_dim;
  int groups;  ///< Of consumer warps.
  int block_keys;
  int query_stages;
  int key_stages;
  int value_stages;
  /// A warpgroup takes the softmax of one block while its own last P V runs, for which it needs more
  /// registers.
  bool overlaps = false;
  bool is_general = false;

  [[nodiscard]] constexpr int rows() const { return groups * kGroupRows; }
  [[nodiscard]] constexpr int threads() const { return (groups + 1) * kGroupThreads; }
  [[nodiscard]] constexpr int producer_registers() const { return groups == 2 ? 40 : 32; }
  [[nodiscard]] constexpr int consumer_registers() const {
    return groups == 2 ? 232 : groups == 3 ? 160 : 112;
  }
};

template <class Element, Shape kShape>
using BiasOf = std::conditional_t<kShape.is_general, WarpBias<Element, kShape.block_keys>, NoBias>;

template <Shape kShape>
struct TilePlan {
  Tile tile;
  KeyWalk walk;
  SequenceTokens sequence;       ///< The first, if the tile holds several.
  bool is_last;                  ///< There is no tile, and none follows.
  Span blocks[kShape.groups];    ///< Those of the walk that each warpgroup has a use for.
  int sequences[kShape.groups];  ///< That of each warpgroup's first row.
};

/// Boxes of 64 columns, as TMA writes them.
template <int kRows, int kDim>
using Boxes = std::byte[ceil_div(kDim, kBoxColumns)][kRows][kRowBytes];

template <Shape kShape>
struct Shared {
  static constexpr int kPlanStages = 4;
  static constexpr int kConsumerWarps = kShape.groups * kGroupWarps;

  Boxes<kGroupRows, kShape.dim> queries[kShape.groups][kShape.query_stages];
  Boxes<kShape.block_keys, kShape.dim> keys[kShape.key_stages];
  Boxes<kShape.block_keys, kShape.value_dim> values[kShape.value_stages];
  uint4 bias[kConsumerWarps][1 + BiasOf<__half, kShape>::kStagingBytes / sizeof(uint4)];
  Span row_keys[kShape.rows()];  ///< Each warp fills in its own.
  TilePlan<kShape> plans[kPlanStages];
  Pipeline<kPlanStages> plan_pipeline;
  Pipeline<kShape.query_stages> query_pipelines[kShape.groups];
  Pipeline<kShape.key_stages> key_pipeline;
  Pipeline<kShape.value_stages> value_pipeline;
  Mbarrier may_draw;      ///< The last tile's keys are nearly all loaded.
  Mbarrier edge_arrived;  ///< A block of values that the producer must clean.

  __device__ void init() {
    // Every thread that touches a plan arrives for itself, an order that racecheck can follow.
    plan_pipeline.init(kShape.threads() - kWarpSize, kWarpSize);
    for (auto& pipeline : query_pipelines) pipeline.init(kGroupWarps);
    key_pipeline.init(kConsumerWarps);
    value_pipeline.init(kConsumerWarps);
    may_draw.init(1);
    edge_arrived.init(1);
    fence_proxy_async();
  }

  /// Every thread calls it once, from its own role's code.
  __device__ static void await_init() { named_barrier_sync(1, kShape.threads()); }

  /// Calls `visit` with each plan in turn.
  __device__ __forceinline__ void for_each_plan(auto visit) {
#pragma unroll 1
    for (PipelineState<kPlanStages> state;; state.advance()) {
      plan_pipeline.consumer_wait(state);
      const TilePlan<kShape>& plan = plans[state.stage];
      if (any_lane(plan.is_last)) return;
      visit(plan);
      plan_pipeline.consumer_release(state);
    }
  }
};

}  // namespace headroom::attention::sm90

// The shape of the Hopper kernel's tiles, and its shared memory: nearly all that an SM has.
#pragma once

#include <cstddef>

#include "attention/forward/cuda/rows.cuh"
#include "attention/forward/cuda/sm90/persistent.cuh"

namespace headroom::attention::sm90 {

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

template <Shape kShape>
struct Shared {
  static constexpr int kConsumerWarps = kShape.groups * kGroupWarps;

  Boxes<kGroupRows, kShape.dim> queries[kShape.groups][kShape.query_stages];
  Boxes<kShape.block_keys, kShape.dim> keys[kShape.key_stages];
  Boxes<kShape.block_keys, kShape.value_dim> values[kShape.value_stages];
  uint4 bias[kConsumerWarps][1 + BiasOf<__half, kShape>::kStagingBytes / sizeof(uint4)];
  Span row_keys[kShape.rows()];  ///< Each warp fills in its own.
  PlanQueue<TilePlan<kShape>, 4, kShape.threads()> plans;
  Pipeline<kShape.query_stages> query_pipelines[kShape.groups];
  Pipeline<kShape.key_stages> key_pipeline;
  Pipeline<kShape.value_stages> value_pipeline;
  Mbarrier edge_arrived;  ///< A block of values that the producer must clean.

  __device__ void init() {
    plans.init();
    for (auto& pipeline : query_pipelines) pipeline.init(kGroupWarps);
    key_pipeline.init(kConsumerWarps);
    value_pipeline.init(kConsumerWarps);
    edge_arrived.init(1);
    fence_proxy_async();
  }
};

}  // namespace headroom::attention::sm90

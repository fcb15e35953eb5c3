// The shape of the Hopper backward kernel's tiles, and its shared memory.
#pragma once

#include <cuda.h>

#include <cstddef>

#include "attention/backward/cuda/rows.cuh"
#include "attention/forward/cuda/sm90/persistent.cuh"

namespace headroom::attention::gpu::backward::hopper {

using sm90::Boxes;
using sm90::kBoxColumns;
using sm90::kGroupRows;
using sm90::kGroupThreads;
using sm90::kGroupWarps;
using sm90::kRowBytes;

inline constexpr int kBlock = 64;
inline constexpr int kFlagBits = 4;

struct Shape {
  Side side;
  int dim;
  int groups;  ///< Of 64 rows.
  int halves;  ///< The warpgroups that share each group's rows, and split the elements of their gradients.
  int column_stages;
  bool is_general = false;

  [[nodiscard]] constexpr int row_operands() const { return side == Side::kQueries ? 3 : 2; }
  /// The widest queries leave no room for it.
  [[nodiscard]] constexpr bool stages_stores() const { return side == Side::kKeys || dim < 256; }
  [[nodiscard]] constexpr int rows() const { return groups * kGroupRows; }
  [[nodiscard]] constexpr int consumers() const { return groups * halves; }
  [[nodiscard]] constexpr int threads() const { return (consumers() + 1) * kGroupThreads; }
};

struct Task {
  CUtensorMap rows[3];  ///< For the queries, O follows the two operands.
  CUtensorMap columns[2];
  Launch launch;
  int counter = 0;
};

template <Shape kShape>
struct TilePlan {
  Tile tile;
  Walk walk;
  int visits;  ///< The steps that some group has a use for.
  bool is_last;
  /// By warpgroup. They take a tile's groups of rows in turn, since a causal tile's differ in length.
  int origins[kShape.groups];
  Reach reaches[kShape.groups];

  [[nodiscard]] __device__ bool is_used_by(int group) const {
    return visits > 0 && reaches[group].any.size() > 0;
  }
};

/// What a stage of columns holds.
struct Step {
  Block block;
  unsigned flags;  ///< Each warpgroup has kFlagBits.
};

using StageStats = ColumnStats<16, kBlock * 8>;

template <Shape kShape>
struct Shared {
  static constexpr int kStatFields = kShape.side == Side::kQueries ? 0 : kShape.is_general ? 4 : 2;

  Boxes<kGroupRows, kShape.dim> rows[kShape.groups][kShape.row_operands()];
  Boxes<kBlock, kShape.dim> columns[kShape.column_stages][2];
  /// A warp's gradients pass through its own, to leave in whole lines.
  Boxes<kShape.stages_stores() ? kWarpRows : 1, kBoxColumns>
      leaving[kShape.stages_stores() ? kShape.consumers() * kGroupWarps : 1];
  float stats[kShape.column_stages][kStatFields > 0 ? kStatFields* kBlock : 2];
  sm90::PlanQueue<TilePlan<kShape>, 4, kShape.threads()> plans;
  Pipeline<1> row_pipelines[kShape.groups];
  Pipeline<kShape.column_stages> column_pipeline;
  Step steps[kShape.column_stages];

  __device__ void init() {
    plans.init();
    for (auto& pipeline : row_pipelines) pipeline.init(kShape.halves * kGroupWarps);
    column_pipeline.init(kShape.consumers() * kGroupThreads, kStatFields > 0 ? 1 + kWarpSize : 1);
    fence_proxy_async();
  }

  [[nodiscard]] __device__ StageStats stats_of(int stage) const {
    return {reinterpret_cast<const std::byte*>(stats[stage])};
  }
};

}  // namespace headroom::attention::gpu::backward::hopper

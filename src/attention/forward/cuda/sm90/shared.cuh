// The shared memory of the Hopper kernel: nearly all that an SM has.
#pragma once

#include <cstddef>

#include "attention/common/softmax.cuh"
#include "attention/forward/cuda/sm90/task.hpp"
#include "device/pipeline.cuh"
#include "device/tma.cuh"

namespace headroom::attention::sm90 {

inline constexpr int kGroupThreads = 128;
inline constexpr int kGroups = kTileRows / kGroupRows;
inline constexpr int kConsumerWarps = kTileRows / kWarpRows;
inline constexpr int kRowBytes = 2 * kBoxColumns;

struct TileHeader {
  int first_token;
  int first_head;
  Span keys;   ///< Of all its rows together.
  int blocks;  ///< Negative after the last tile.
};

struct TilePlan {
  TileHeader header;
  Span keys[kTileRows];
};

template <int kDim>
struct Shared {
  static constexpr int kBoxes = kDim / kBoxColumns;
  static constexpr int kQueryStages = 3;
  static constexpr int kKeyStages = kDim == kBoxColumns ? 4 : 2;
  static constexpr int kPlanStages = 2;

  using Block = std::byte[kBoxes][kBlockKeys][kRowBytes];
  using Queries = std::byte[kBoxes][kGroupRows][kRowBytes];

  Queries queries[kQueryStages][kGroups];  ///< A tile's output leaves through the same slot.
  Block keys[kKeyStages];
  Block values[kKeyStages];
  TilePlan plans[kPlanStages];
  Pipeline<kPlanStages> plan_pipeline;
  Pipeline<kQueryStages> query_pipeline;
  Pipeline<kKeyStages> key_pipeline;
  Pipeline<kKeyStages> value_pipeline;

  __device__ void init() {
    // Every thread that touches a plan arrives for itself, an order that racecheck can follow.
    plan_pipeline.init(kGroups * kGroupThreads + 1, kWarpSize);
    query_pipeline.init(kConsumerWarps);
    key_pipeline.init(kConsumerWarps);
    value_pipeline.init(kConsumerWarps);
    fence_proxy_async();
  }
};

}  // namespace headroom::attention::sm90

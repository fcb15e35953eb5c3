// The shared memory of the Hopper kernel: nearly all that an SM has.
#pragma once

#include <cstddef>

#include "attention/forward/cuda/sm90/pipeline.cuh"
#include "attention/forward/cuda/sm90/task.hpp"

namespace headroom::attention::hopper {

inline constexpr int kLanes = 32;
inline constexpr unsigned kAllLanes = ~0U;
inline constexpr int kGroupThreads = 128;
inline constexpr int kGroups = kTileRows / kGroupRows;
inline constexpr int kComputingWarps = kTileRows / kWarpRows;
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
  static constexpr int kQuerySlots = 3;
  static constexpr int kKeySlots = kDim == kBoxColumns ? 4 : 2;
  static constexpr int kPlanSlots = 2;

  using Block = std::byte[kBoxes][kBlockKeys][kRowBytes];
  using Queries = std::byte[kBoxes][kGroupRows][kRowBytes];

  Queries queries[kQuerySlots][kGroups];  ///< A tile's output leaves through the same slot.
  Block keys[kKeySlots];
  Block values[kKeySlots];
  TilePlan plans[kPlanSlots];
  Ring<kPlanSlots> plan_ring;
  Ring<kQuerySlots> query_ring;
  Ring<kKeySlots> key_ring;
  Ring<kKeySlots> value_ring;

  __device__ void prepare() {
    // Every thread that touches a plan arrives for itself, an order that racecheck can follow.
    plan_ring.prepare(kGroups * kGroupThreads + 1, kLanes);
    query_ring.prepare(kComputingWarps);
    key_ring.prepare(kComputingWarps);
    value_ring.prepare(kComputingWarps);
    publish_to_copies();
  }
};

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x) % kLanes; }

}  // namespace headroom::attention::hopper

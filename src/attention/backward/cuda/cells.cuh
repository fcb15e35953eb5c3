// What the summary of a mask tensor says of a step, and the steps that a tile visits.
#pragma once

#include "attention/backward/cuda/launch.hpp"
#include "device/warp.cuh"

namespace headroom::attention::gpu::backward {

using namespace device;

/// The summary's strip that holds a query.
__device__ inline std::int64_t strip_at(const Launch& launch, int sequence, int head, int query) {
  const int later_places = (launch.job.schedule.queries.tokens - 1 - query) / kCellTokens;
  return launch.mask.strip_of(launch.job, sequence, head, launch.mask.places - 1 - later_places);
}

/// For rows that lie in one cell with `row`.
template <Side kSide>
__device__ unsigned mask_flags(const Launch& launch, int sequence, int row, const Block& block) {
  const MaskSummary& mask = launch.mask;
  if (mask.entries == nullptr) return kVisits;
  const int query = kSide == Side::kQueries ? row : block.columns.begin;
  const int key = kSide == Side::kQueries ? block.columns.begin : row;
  const std::int64_t strip = strip_at(launch, sequence, block.head, query);
  const std::int32_t* before = mask.before + strip * (mask.blocks + 1) + key / kCellTokens;
  if (before[0] == before[1]) return 0;
  const auto kind = static_cast<BlockKind>(mask.entries[strip * mask.blocks + before[0]] & 3);
  return kVisits | (kind == BlockKind::kBits ? kHasBits : 0) | (kind == BlockKind::kBias ? kHasBias : 0);
}

/// For the rows from `origin` on that have this reach.
template <Side kSide, bool kGeneral>
__device__ __forceinline__ unsigned step_flags(const Launch& launch, const Tile& tile, int origin,
                                               const Reach& reach, const Block& block, int size) {
  const unsigned of_window = window_flags(reach, block, size);
  if (!kGeneral || of_window == 0) return of_window;
  const unsigned of_mask = mask_flags<kSide>(launch, tile.sequence, max(origin, tile.tokens.begin), block);
  return of_mask == 0 ? 0 : of_mask | of_window;
}

}  // namespace headroom::attention::gpu::backward

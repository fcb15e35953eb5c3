// The Hopper kernel's view of a batch. A tile is consecutive tokens, whichever sequences they belong to, and
// each row has its own range of keys. So short sequences fill a tile together, and every mask is one pair of
// bounds.
#pragma once

#include <cstdint>

#include "attention/forward/cpu/schedule.hpp"

namespace headroom::attention {

/// The last sequence from `from` on that starts at or before the token; past them all, `sequences`.
HEADROOM_HOST_DEVICE inline int sequence_of(const Packing& packing, int token, int from) {
  int low = from;
  int high = packing.sequences;
  // The neighbours first, which is where the next row of a tile mostly lies.
  for (int probes = 0; low < high; ++probes) {
    const int middle = probes < 2 ? low + 1 : high - (high - low) / 2;
    if (packing.offsets[middle] <= token) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/// The keys that a query sees, as tokens inside k whatever the offsets hold. None is {0, 0}.
HEADROOM_HOST_DEVICE inline Span keys_seen(const Schedule& schedule, int sequence, int token) {
  if (sequence >= schedule.queries.sequences) return {};
  const Span queries = real_tokens(schedule.queries, sequence);
  if (token < queries.begin || token >= queries.end) return {};
  const Span keys = real_tokens(schedule.keys, sequence);
  const Span seen = keys_in_window(schedule.window, keys, std::int64_t{keys.end} - (queries.end - token));
  return seen.size() > 0 ? seen : Span{};
}

inline constexpr int kBlockKeys = 128;

/// A tile's keys are walked backwards, so that a causal diagonal falls in the first block. The kernel loads a
/// whole block from `begin` on; a partial one overlaps the block before it, not someone else's keys.
HEADROOM_HOST_DEVICE inline Span key_block(Span keys, int index) {
  const int end = keys.end - index * kBlockKeys;
  return {index > 0 && end - kBlockKeys < keys.begin ? keys.begin : end - kBlockKeys, end};
}

/// Of a block's keys, a warp lane holds two neighbours in every eight. Bit i is for its i-th.
HEADROOM_HOST_DEVICE inline std::uint32_t entries_seen(Span keys, Span block, int lane) {
  const auto entries_before = [&](int key) {
    const int columns =
        clamped(clamped(key, block.begin, block.end) - block.begin - 2 * (lane % 4), 0, kBlockKeys);
    return static_cast<std::uint32_t>((std::uint64_t{1} << (columns / 8 * 2 + clamped(columns % 8, 0, 2))) -
                                      1);
  };
  return entries_before(keys.end) & ~entries_before(keys.begin);
}

struct WorkItem {
  int tile;
  int head_pack;
};

/// The order in which the SMs take work. Later tiles come first, since within a causal sequence they are the
/// longest. A run of tiles is done head by head, so that those in flight find their keys in L2; the last runs
/// go tile by tile instead, so that the lightest work of all comes at the end.
struct WorkOrder {
  int tiles = 0;
  int head_packs = 1;
  int run_tiles = 1;

  [[nodiscard]] HEADROOM_HOST_DEVICE int size() const { return tiles * head_packs; }

  [[nodiscard]] HEADROOM_HOST_DEVICE WorkItem operator[](int index) const {
    const int run = index / head_packs / run_tiles;
    if (run + 1 >= tiles / run_tiles) return {tiles - 1 - index / head_packs, index % head_packs};
    const int within = index - run * run_tiles * head_packs;
    return {tiles - 1 - run * run_tiles - within % run_tiles, within / run_tiles};
  }
};

}  // namespace headroom::attention

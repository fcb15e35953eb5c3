// Cuts a ragged batch into tiles of query rows, with no table and no pass over the offsets, so
// that a GPU thread block can find its own tile and the host never needs the lengths.
//
// Tiles are counted from the end of their sequence. The heaviest therefore comes first, the
// partial one is the one that sees the fewest keys, and a bottom-right causal diagonal always
// runs through the corner of a tile.
#pragma once

#include <cstdint>

#include "attention/forward/packing.hpp"
#include "base/host_device.hpp"

namespace headroom::attention {

/// Query rows [row_end - tile rows, row_end) of one sequence, or of its padding; rows below zero do not
/// exist.
struct Tile {
  int query_origin = 0;  ///< The token of row 0.
  int key_origin = 0;    ///< The token of key 0, the first that a row of this tile sees.
  int row_end = 0;       ///< Zero for a slot that holds no tile.
  int key_end = 0;       ///< The rows together see keys [0, key_end).
  /// The window of the last row, which may reach past the keys. Each earlier row's lies one key earlier.
  int window_begin = 0;
  int window_end = 0;
};

/// Segment s is sequence s - 1. The first and the last segment hold the tokens that lie before
/// and after all sequences; they see no keys.
HEADROOM_HOST_DEVICE inline int segment_start(const Packing& packing, int segment) {
  if (segment == 0) {
    return 0;
  }
  if (segment > packing.sequences + 1) {
    return packing.tokens;
  }
  return clamped(packing.offsets[segment - 1], 0, packing.tokens);
}

HEADROOM_HOST_DEVICE inline int segment_length(const Packing& packing, int segment) {
  return clamped(segment_start(packing, segment + 1) - segment_start(packing, segment), 0, packing.tokens);
}

/// Room for a segment's partial tile wherever the segment starts, and for that of its padding.
HEADROOM_HOST_DEVICE inline int spare_slots(const Packing& queries) {
  return queries.lengths == nullptr ? 1 : 2;
}

HEADROOM_HOST_DEVICE inline int first_slot(const Packing& queries, int tile_rows, int segment) {
  return (segment_start(queries, segment) / tile_rows) + (segment * spare_slots(queries));
}

/// Does not read the offsets.
inline std::int64_t slot_count(const Packing& queries, int tile_rows) {
  return (queries.tokens / tile_rows) + ((queries.sequences + std::int64_t{2}) * spare_slots(queries));
}

HEADROOM_HOST_DEVICE inline int segment_of_slot(const Packing& queries, int tile_rows, int slot) {
  int low = 0;
  int high = queries.sequences + 1;
  while (low < high) {
    const int middle = high - ((high - low) / 2);
    if (first_slot(queries, tile_rows, middle) <= slot) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/// Tile `index`, from the end, of queries that see no key.
HEADROOM_HOST_DEVICE inline Tile keyless_tile(Span queries, int tile_rows, int index) {
  const std::int64_t row_end = queries.size() - (std::int64_t{index} * tile_rows);
  return {.query_origin = queries.begin, .row_end = row_end > 0 ? static_cast<int>(row_end) : 0};
}

/// Tile `index`, from the end, of a sequence that has so many.
HEADROOM_HOST_DEVICE inline Tile sequence_tile(const Schedule& schedule, Span queries, Span keys,
                                               int tile_rows, int index) {
  const int key_count = keys.size();
  const int row_end = queries.size() - (index * tile_rows);
  const int earlier_rows = clamped(row_end, 1, tile_rows) - 1;
  const std::int64_t last_place = key_count - 1 - (index * tile_rows);
  // Without a right bound, the window reaches so far past the keys that the tile's first row sees them all.
  const auto [begin, end] = keys_in_window(schedule.window, {0, key_count + tile_rows}, last_place);
  const int first_key = clamped(begin - earlier_rows, 0, key_count);
  return {.query_origin = queries.begin,
          .key_origin = keys.begin + first_key,
          .row_end = row_end,
          .key_end = clamped(end, first_key, key_count) - first_key,
          .window_begin = begin - first_key,
          .window_end = end - first_key};
}

/// The tile lies inside both tensors, whatever the offsets and lengths hold.
HEADROOM_HOST_DEVICE inline Tile find_tile(const Schedule& schedule, int tile_rows, int slot) {
  const Packing& queries = schedule.queries;
  const int segment = segment_of_slot(queries, tile_rows, slot);
  const int index = slot - first_slot(queries, tile_rows, segment);
  const int start = segment_start(queries, segment);
  const Span all{start, start + segment_length(queries, segment)};
  if (segment == 0 || segment > queries.sequences) return keyless_tile(all, tile_rows, index);
  const Span real = real_tokens(queries, segment - 1);
  const int real_tiles = ceil_div(real.size(), tile_rows);
  if (index < real_tiles) {
    return sequence_tile(schedule, real, real_tokens(schedule.keys, segment - 1), tile_rows, index);
  }
  const Span padding = queries.pads_left ? Span{all.begin, real.begin} : Span{real.end, all.end};
  return keyless_tile(padding, tile_rows, index - real_tiles);
}

/// A row sees those of the tile's keys that lie in this span.
HEADROOM_HOST_DEVICE inline Span window_of(const Tile& tile, int row) {
  const int later_rows = tile.row_end - 1 - row;
  return {tile.window_begin - later_rows, tile.window_end - later_rows};
}

}  // namespace headroom::attention

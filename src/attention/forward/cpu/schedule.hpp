// Cuts a job into tiles for the CPU's threads. The cuts never depend on the number of threads, and so neither
// do the answer's bits.
#pragma once

#include <cstdint>
#include <vector>

#include "attention/forward/packing.hpp"

namespace headroom::attention::cpu {

/// A whole number of panels for every vector width.
inline constexpr int kTileRows = 192;
inline constexpr int kBlockKeys = 64;

/// Query rows of one sequence, or of its padding, for any one key head. Row r is head `r % group` of token
/// `r / group`, so that heads which share their keys load them once.
struct Tile {
  int sequence = 0;  ///< Tokens after the last offset have one that does not exist.
  int rows = 0;
  std::int64_t first_row = 0;
  Span keys;  ///< What its rows see between them, or one split of that.
  /// For a split, the number of its first partial row. Those of a tile's splits follow each other.
  std::int64_t first_partial = -1;

  [[nodiscard]] bool is_split() const { return first_partial >= 0; }
  [[nodiscard]] double cost() const;
};

struct SplitTile {
  Tile first;
  int splits = 0;
};

struct TilePlan {
  std::vector<Tile> tiles;  ///< The heaviest first.
  std::vector<SplitTile> split_tiles;
  std::int64_t partial_rows = 0;
};

/// Tiles are cut from the end, so that the partial one sees the fewest keys under a causal mask. The tokens
/// must be all real or all padding.
void add_tiles(const Schedule& schedule, int group, int sequence, Span tokens, std::vector<Tile>& tiles);

/// Every row once, with the sequences in their order.
std::vector<Tile> whole_tiles(const Schedule& schedule, int group);

/// The offsets and lengths must be valid.
TilePlan plan_tiles(const Schedule& schedule, int group, std::int64_t key_heads);

}  // namespace headroom::attention::cpu

#include "attention/forward/cpu/schedule.hpp"

#include <algorithm>
#include <functional>

namespace headroom::attention::cpu {
namespace {

/// Keys are split until a job has about so many pieces, which is enough for any processor.
constexpr double kPieces = 256;
/// Loading a key costs as much as multiplying it with so many rows.
constexpr int kLoadRows = 8;

/// With fewer, writing and joining the partial rows would cost more than a few percent.
int fewest_split_keys(const Tile& tile) { return std::max(8 * kBlockKeys, 16 * tile.rows); }

void add_splits(const Tile& whole, int splits, TilePlan& plan) {
  const std::int64_t blocks = ceil_div(whole.keys.size(), kBlockKeys);
  const auto edge = [&](int split) {
    return clamped(whole.keys.begin + blocks * split / splits * kBlockKeys, whole.keys.begin, whole.keys.end);
  };
  for (int split = 0; split < splits; ++split) {
    Tile& part = plan.tiles.emplace_back(whole);
    part.keys = {edge(split), edge(split + 1)};
    part.first_partial = plan.partial_rows;
    plan.partial_rows += part.rows;
    if (split == 0) plan.split_tiles.push_back({part, splits});
  }
}

}  // namespace

void add_tiles(const Schedule& schedule, int group, int sequence, Span tokens, std::vector<Tile>& tiles) {
  const SequenceTokens real = tokens_of(schedule, sequence);
  const std::int64_t begin = std::int64_t{tokens.begin} * group;
  for (std::int64_t end = std::int64_t{tokens.end} * group; end > begin; end -= kTileRows) {
    const std::int64_t first = std::max(begin, end - kTileRows);
    // Windows move on with the queries, and only a sequence's first ones can be empty.
    const Span keys{real.keys_seen(schedule.window, static_cast<int>(first / group)).begin,
                    real.keys_seen(schedule.window, static_cast<int>((end - 1) / group)).end};
    const Span seen = intersection(keys, real.keys);
    tiles.push_back({.sequence = sequence,
                     .rows = static_cast<int>(end - first),
                     .first_row = first,
                     .keys = seen.size() > 0 ? seen : Span{}});
  }
}

std::vector<Tile> whole_tiles(const Schedule& schedule, int group) {
  const Packing& queries = schedule.queries;
  std::vector<Tile> tiles;
  for (int sequence = 0; sequence < queries.sequences; ++sequence) {
    const Span all = all_tokens(queries, sequence);
    const Span real = real_tokens(queries, sequence);
    for (const Span tokens : {Span{all.begin, real.begin}, real, Span{real.end, all.end}})
      add_tiles(schedule, group, sequence, tokens, tiles);
  }
  if (queries.is_packed)
    add_tiles(schedule, group, queries.sequences, {queries.offsets[queries.sequences], queries.tokens},
              tiles);
  return tiles;
}

double Tile::cost() const { return (rows + kLoadRows) * (keys.size() + 1.0); }

TilePlan plan_tiles(const Schedule& schedule, int group, std::int64_t key_heads) {
  const std::vector<Tile> tiles = whole_tiles(schedule, group);
  double total_cost = 0;
  for (const Tile& tile : tiles) total_cost += tile.cost() * static_cast<double>(key_heads);
  TilePlan plan;
  for (const Tile& tile : tiles) {
    const auto wanted = static_cast<int>(kPieces * tile.cost() / total_cost);
    if (const int splits = std::min(wanted, tile.keys.size() / fewest_split_keys(tile)); splits > 1) {
      add_splits(tile, splits, plan);
    } else {
      plan.tiles.push_back(tile);
    }
  }
  std::ranges::sort(plan.tiles, std::greater{}, &Tile::cost);
  return plan;
}

}  // namespace headroom::attention::cpu

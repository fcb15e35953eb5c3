#include "attention/backward/cpu/schedule.hpp"

#include <algorithm>
#include <functional>
#include <span>

#include "attention/backward/cpu/tile_kernel.hpp"

namespace headroom::attention::cpu {
namespace {

/// Sequences are split until a job has about so many shares. Each costs FP32 sums for all of its keys.
constexpr double kShares = 64;
/// With fewer, clearing and joining the sums would cost more than a few percent.
constexpr std::int64_t kFewestShareTiles = 4;

double cost_of(std::span<const Tile> tiles) {
  double cost = 0;
  for (const Tile& tile : tiles) cost += tile.cost();
  return cost;
}

/// Shares take tiles in turn, since those of a causal sequence grow steadily.
void add_shares(const Job& job, int sequence, std::span<const Tile> tiles, double total_cost,
                SharePlan& plan) {
  const Span keys = tokens_of(job.schedule, sequence).keys;
  const auto wanted = tiles.empty() ? 0 : static_cast<std::int64_t>(kShares * cost_of(tiles) / total_cost);
  const int count =
      clamped(std::min(wanted, std::ssize(tiles) / kFewestShareTiles), 1, static_cast<int>(kShares));
  if (count > 1) plan.split_sequences.push_back({sequence, keys, count, plan.partial_floats});
  for (int index = 0; index < count; ++index) {
    Share share{.sequence = sequence, .keys = keys};
    for (std::size_t tile = index; tile < tiles.size(); tile += count) share.tiles.push_back(tiles[tile]);
    share.cost = cost_of(share.tiles) + keys.size();
    if (count > 1) {
      share.first_partial = plan.partial_floats;
      plan.partial_floats += KeySums::floats_for(job, keys.size());
    }
    plan.shares.push_back(std::move(share));
  }
}

}  // namespace

SharePlan plan_shares(const Job& job) {
  const std::vector<Tile> tiles = whole_tiles(job.schedule, job.group);
  const double total_cost = cost_of(tiles) * static_cast<double>(job.k.heads);
  SharePlan plan;
  auto first = tiles.begin();
  // The last is for the tokens after the last offset.
  for (int sequence = 0; sequence <= job.schedule.queries.sequences; ++sequence) {
    const auto last =
        std::find_if(first, tiles.end(), [&](const Tile& tile) { return tile.sequence != sequence; });
    add_shares(job, sequence, {first, last}, total_cost, plan);
    first = last;
  }
  std::ranges::stable_sort(plan.shares, std::greater{}, &Share::cost);
  return plan;
}

}  // namespace headroom::attention::cpu

#include "attention/forward/tiling.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "headroom/error.hpp"

namespace headroom::attention::gpu {
namespace {

constexpr int kMostSetPacks = 16;
constexpr std::int64_t kMostItems = (1 << 30) - 1;
constexpr int kMostSplits = 128;
// Costs, in the time of one block of keys.
constexpr std::int64_t kTileCost = 2;
constexpr std::int64_t kCombineCost =
    8;  ///< With the scratch memory and the launch, which cost the host too.

/// Packs divide the group, unless the rows are so few that idle ones cost nothing.
int pack_shift_of(const Job& job, const TileShape& shape) {
  if (job.mask.data != nullptr && job.mask.head_stride != 0) return 0;
  const auto largest = static_cast<unsigned>(shape.largest_pack);
  const unsigned whole = std::min(std::bit_ceil(static_cast<unsigned>(job.group)), largest);
  const unsigned divisor = 1U << std::countr_zero(job.group | largest);
  const auto tiles_with = [&](unsigned pack) {
    return ceil_div(mean_length(job.schedule.queries) * pack, shape.rows) * ceil_div(job.group, pack);
  };
  return std::countr_zero(tiles_with(whole) < tiles_with(divisor) ? whole : divisor);
}

/// The count with which the last thread block ends soonest.
int split_count(std::int64_t items, std::int64_t blocks, std::int64_t slots) {
  if (items == 0) return 1;
  int best = 1;
  std::int64_t least = ceil_div(items, slots) * (blocks + kTileCost);
  for (int splits = 2; splits <= std::min<std::int64_t>(kMostSplits, blocks) && items * splits <= 6 * slots;
       ++splits) {
    const std::int64_t waves = ceil_div(items * splits, slots);
    // Each wave writes partial rows that are read again.
    const std::int64_t cost = waves * (ceil_div(blocks, splits) + 2 * kTileCost) + kCombineCost;
    if (cost < least) std::tie(least, best) = std::pair(cost, splits);
  }
  return best;
}

}  // namespace

std::int64_t mean_length(const Packing& packing) {
  return packing.is_packed ? ceil_div(packing.tokens, std::max(packing.sequences, 1)) : packing.tokens;
}

std::int64_t mean_reach(const Schedule& schedule, int tile_tokens) {
  const auto [left, right] = schedule.window;
  const std::int64_t keys = mean_length(schedule.keys);
  return left < 0 ? keys
                  : std::min(keys, (right < 0 ? mean_length(schedule.queries) : right) + left + tile_tokens);
}

std::int64_t rows_per_key_head(const Job& job) { return mean_length(job.schedule.queries) * job.group; }

bool has_many_keys(const Job& job) {
  return mean_length(job.schedule.keys) > 2 * mean_length(job.schedule.queries);
}

Tiling plan_tiling(const Job& job, const TileShape& shape, int sm_count) {
  const auto& [queries, keys, window] = job.schedule;
  const int pack_shift = pack_shift_of(job, shape);
  const int tile_tokens = shape.rows >> pack_shift;
  const int packs_per_group = ceil_div(job.group, 1 << pack_shift);
  const int packs = static_cast<int>(job.k.heads) * packs_per_group;
  const std::int64_t each = std::max<std::int64_t>(ceil_div(mean_length(queries), tile_tokens), 1);

  // A tile of many sequences walks all their keys in turn, which for few queries on long ones leaves SMs
  // idle. Long sequences fill their own tiles, and are planned sooner so.
  const bool has_few_queries = rows_per_key_head(job) < shape.rows && has_many_keys(job);
  const bool spans = shape.can_span && queries.is_packed && keys.is_packed && job.alibi_slopes == nullptr &&
                     !has_few_queries && mean_length(queries) < 2 * tile_tokens;
  const bool has_empty_tiles = queries.is_packed && !spans;
  std::int64_t tiles = spans ? ceil_div(queries.tokens, tile_tokens) : each * queries.sequences;
  const std::int64_t likely_items = tiles * packs;
  if (has_empty_tiles) tiles = queries.tokens / tile_tokens + queries.sequences + 1;
  if (tiles * packs > kMostItems) throw InputError("the GPU takes fewer than 2^30 tiles in one call");

  // The last wave is split if its tiles are as long as the others. Under a causal mask they are the shortest.
  const std::int64_t slots = std::int64_t{sm_count} * shape.blocks_per_sm;
  const bool is_triangle = window.right >= 0 && window.left < 0 && !has_many_keys(job);
  std::int64_t last_wave = likely_items % slots;
  if (has_empty_tiles || is_triangle || job.mask.data != nullptr) {
    last_wave = likely_items < (is_triangle ? slots : 2 * slots) ? likely_items : 0;
  }
  const int splits =
      shape.can_split
          ? split_count(last_wave, ceil_div(mean_reach(job.schedule, tile_tokens), shape.block_keys), slots)
          : 1;
  const std::int64_t split_items = splits == 1 ? 0 : has_empty_tiles ? tiles * packs : last_wave;

  // A causal sequence's longest tiles must start while there is still enough other work to fill the GPU.
  int set_packs = clamped(ceil_div((is_triangle ? 2 : 1) * slots, each), 1, std::min(packs, kMostSetPacks));
  // Where all run at once, the few tiles that share a cache should be neighbours.
  if (each > 1 && likely_items <= slots && has_many_keys(job)) set_packs = 1;
  return {.pack_shift = pack_shift,
          .tile_tokens = tile_tokens,
          .tiles_each = static_cast<int>(each),
          .tiles = static_cast<int>(tiles),
          .packs = packs,
          .packs_per_group = packs_per_group,
          .set_packs = set_packs,
          .last_set_packs = std::max(packs % set_packs, 1),
          .set_items = std::max(static_cast<int>(tiles) * set_packs, 1),
          .whole_items = static_cast<int>(tiles * packs - split_items),
          .splits = splits,
          .part_stride = std::max(static_cast<int>(split_items), 1),
          .spans_sequences = spans,
          .aligns_blocks = job.mask.data != nullptr || job.pages.pages != nullptr};
}

}  // namespace headroom::attention::gpu

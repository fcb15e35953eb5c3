#include "attention/forward/tiling.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "headroom/error.hpp"

namespace headroom::attention::gpu {
namespace {

constexpr unsigned kLargestPack = 64;
constexpr int kMostPacksAtOnce = 16;
constexpr int kMostSplits = 128;
// Costs, in the time of one block of keys.
constexpr std::int64_t kTileCost = 2;
constexpr std::int64_t kCombineCost = 4;

std::int64_t mean_length(const Packing& packing) {
  return packing.is_packed ? ceil_div(packing.tokens, std::max(packing.sequences, 1)) : packing.tokens;
}

/// Packs divide the group, unless the rows are so few that idle ones cost nothing.
int pack_shift_of(const Job& job, int rows) {
  if (job.mask.data != nullptr && job.mask.head_stride != 0) return 0;
  const unsigned whole = std::min(std::bit_ceil(static_cast<unsigned>(job.group)), kLargestPack);
  const unsigned divisor = 1U << std::countr_zero(job.group | kLargestPack);
  const auto tiles_with = [&](unsigned pack) {
    return ceil_div(mean_length(job.schedule.queries) * pack, rows) * ceil_div(job.group, pack);
  };
  return std::countr_zero(tiles_with(whole) < tiles_with(divisor) ? whole : divisor);
}

/// The count with which the last thread block ends soonest.
int split_count(std::int64_t items, std::int64_t blocks, std::int64_t slots) {
  if (items >= 2 * slots) return 1;
  int best = 1;
  std::int64_t least = ceil_div(items, slots) * (blocks + kTileCost);
  for (int splits = 2; splits <= std::min<std::int64_t>(kMostSplits, blocks) && items * splits <= 6 * slots; ++splits) {
    const std::int64_t waves = ceil_div(items * splits, slots);
    // Each wave writes partial rows that are read again.
    const std::int64_t cost = waves * (ceil_div(blocks, splits) + 2 * kTileCost) + kCombineCost;
    if (cost < least) std::tie(least, best) = std::pair(cost, splits);
  }
  return best;
}

}  // namespace

std::int64_t rows_per_key_head(const Job& job) { return mean_length(job.schedule.queries) * job.group; }

Tiling plan_tiling(const Job& job, const TileShape& shape, int sm_count) {
  const auto& [queries, keys, window] = job.schedule;
  Tiling tiling{.pack_shift = pack_shift_of(job, shape.rows)};
  tiling.tile_tokens = shape.rows >> tiling.pack_shift;
  tiling.packs_per_group = ceil_div(job.group, 1 << tiling.pack_shift);
  tiling.packs = static_cast<int>(job.k.heads) * tiling.packs_per_group;
  tiling.aligns_blocks = job.mask.data != nullptr || job.pages.pages != nullptr;

  const std::int64_t each = std::max<std::int64_t>(ceil_div(mean_length(queries), tiling.tile_tokens), 1);
  const std::int64_t slots = std::int64_t{sm_count} * shape.blocks_per_sm;
  std::int64_t reach = mean_length(keys);
  if (window.left >= 0) {
    reach = std::min(reach, tiling.tile_tokens + (window.right < 0 ? mean_length(queries) : window.right) + window.left);
  }
  tiling.splits = split_count(each * queries.sequences * tiling.packs, ceil_div(reach, shape.block_keys), slots);

  // A tile of many sequences walks all their keys in turn, which for few queries on long ones leaves SMs idle.
  const bool has_few_queries = rows_per_key_head(job) < shape.rows && keys.tokens > 2 * std::int64_t{queries.tokens};
  tiling.spans_sequences = shape.can_span && queries.is_packed && keys.is_packed && job.alibi_slopes == nullptr &&
                           tiling.splits == 1 && !has_few_queries;
  std::int64_t tiles = each * queries.sequences;
  if (tiling.spans_sequences) {
    tiles = ceil_div(queries.tokens, tiling.tile_tokens);
  } else if (queries.is_packed) {
    tiles = queries.tokens / tiling.tile_tokens + queries.sequences + 1;
  }
  if (tiles * tiling.packs * tiling.splits > std::numeric_limits<int>::max() / 2) {
    throw InputError("the GPU takes fewer than 2^30 tiles in one call");
  }
  tiling.tiles = static_cast<int>(tiles);
  // A causal sequence's longest tiles must start while there is still enough other work to fill the GPU.
  const std::int64_t wanted = (window.right >= 0 ? 2 : 1) * slots;
  tiling.packs_at_once = std::min(clamped(ceil_div(wanted, each), 1, kMostPacksAtOnce), tiling.packs);
  return tiling;
}

}  // namespace headroom::attention::gpu

#include "attention/backward/tiling.hpp"

#include <algorithm>
#include <utility>

#include "headroom/error.hpp"

namespace headroom::attention::gpu::backward {
namespace {

constexpr int kMostKeySplits = 32;
/// With fewer columns, writing and joining a split's sums would cost more than it saves.
constexpr int kFewestSplitColumns = 768;

/// The job whose queries are these keys. Mirroring it swaps the sides of the transposed window back.
Job mirrored_transpose(Job job) {
  std::swap(job.schedule.queries, job.schedule.keys);
  // A cache's spare entries get zeros.
  if (!job.schedule.queries.is_packed) job.schedule.queries.sequences = static_cast<int>(job.k.entries);
  job.group = 1;
  return job;
}

/// Few key heads, as in multi-query attention, leave too few tiles to fill the GPU.
void split_queries(const Job& mirror, int column_heads, std::int64_t slots, Tiling& tiling) {
  const auto& [keys, queries, window] = mirror.schedule;
  const int items = tiling.tiles * tiling.packs;
  const std::int64_t likely_items =
      tiling.spans_sequences ? items : std::int64_t{tiling.tiles_each} * keys.sequences * tiling.packs;
  // A causal sequence's first tile is twice as long as its average one.
  const std::int64_t wanted =
      (window.right >= 0 && window.left < 0 ? 2 : 1) * slots / std::max<std::int64_t>(likely_items, 1);
  const std::int64_t columns = mean_reach(mirror.schedule, tiling.tile_tokens) * column_heads;
  const int splits = clamped(std::min(wanted, columns / kFewestSplitColumns), 1, kMostKeySplits);
  if (splits == 1 || items == 0) return;
  tiling.whole_items = 0;
  tiling.splits = splits;
  tiling.part_stride = items;
}

}  // namespace

Plan plan_side(const Job& job, Side side, int rows, int block_columns, int blocks_per_sm, int sm_count) {
  const TileShape shape{.rows = rows,
                        .block_keys = block_columns,
                        .blocks_per_sm = blocks_per_sm,
                        .can_span = true,
                        .can_split = false};
  if (side == Side::kQueries) return {job.schedule, plan_tiling(job, shape, sm_count)};
  if ((job.q.tokens / block_columns + 2) * job.group > 1 << 30)
    throw InputError("the GPU takes fewer than 2^30 blocks of queries for one key head");
  const Job mirror = mirrored_transpose(job);
  Plan plan{transposed(job.schedule), plan_tiling(mirror, shape, sm_count), job.group};
  split_queries(mirror, job.group, std::int64_t{sm_count} * blocks_per_sm, plan.tiling);
  return plan;
}

}  // namespace headroom::attention::gpu::backward

// The backward kernels' index arithmetic, run on the host against the forward pass's idea of who sees what.
#include "attention/backward/tiling.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "attention/forward/layout.hpp"

namespace headroom::attention::gpu::backward {
namespace {

constexpr int kGroupRows = 32;

/// For each row of a side, how often it is written and how many columns it takes in.
struct Tally {
  std::vector<int> writes;
  std::vector<int> columns;

  bool operator==(const Tally&) const = default;
};

template <Side kSide>
class Coverage {
 public:
  Coverage(const Layout& layout, int block)
      : job_(layout.job),
        block_(block),
        plan_(plan_side(job_, kSide, layout.shape.rows, block, 1, layout.sm_count)),
        rows_(plan_.schedule.queries),
        heads_(static_cast<int>(job_.k.heads) * (kSide == Side::kQueries ? job_.group : 1)) {}

  [[nodiscard]] bool is_split() const { return plan_.tiling.split_items() > 0; }

  [[nodiscard]] Tally by_the_rule() const {
    Tally tally = empty_tally();
    std::ranges::fill(tally.writes, 1);
    for (int sequence = 0; sequence < rows_.sequences; ++sequence) {
      const SequenceTokens tokens = tokens_of(job_.schedule, sequence);
      for (int query = tokens.queries.begin; query < tokens.queries.end; ++query) {
        const Span keys = tokens.keys_seen(job_.schedule.window, query);
        for (int head = 0; head < heads_; ++head) {
          if (kSide == Side::kQueries) tally.columns[index_of(sequence, query, head)] = keys.size();
          for (int key = keys.begin; kSide == Side::kKeys && key < keys.end; ++key)
            tally.columns[index_of(sequence, key, head)] += job_.group;
        }
      }
    }
    return tally;
  }

  [[nodiscard]] Tally by_the_kernel() const {
    Tally tally = empty_tally();
    for (int work = 0; work < plan_.tiling.work_items(); ++work) {
      const Tile tile = find_rows<kSide>(plan_, work);
      const Walk walk =
          plan_walk<kSide>(plan_, tile, job_.group, reach_of(plan_, tile, tile.tokens).any, block_);
      for (int row = 0; row < plan_.tiling.tile_tokens; row += kGroupRows)
        add_group(tile, walk, origin_of<kSide>(plan_, tile) + row, tally);
    }
    return tally;
  }

 private:
  [[nodiscard]] Tally empty_tally() const {
    const std::vector<int> zeros(index_of(rows_.sequences, rows_.is_packed ? rows_.tokens : 0, 0));
    return {zeros, zeros};
  }

  [[nodiscard]] std::size_t index_of(std::size_t sequence, int token, int head) const {
    return ((rows_.is_packed ? 0 : sequence * rows_.tokens) + token) * heads_ + head;
  }

  void add_group(const Tile& tile, const Walk& walk, int origin, Tally& tally) const {
    const Reach reach = reach_of(plan_, tile, {origin, origin + kGroupRows});
    const Span tokens = intersection({origin, origin + kGroupRows}, tile.tokens);
    for (int token = tokens.begin; token < tokens.end; ++token) {
      const std::size_t index =
          index_of(tile.sequence, token, kSide == Side::kQueries ? walk.first_head : tile.key_head);
      const Span seen = columns_seen(plan_, reach, token);
      tally.writes[index] += tile.part < plan_.tiling.part_stride ? 1 : 0;
      for (int step = walk.steps.begin; step < walk.steps.end && seen.size() > 0; ++step) {
        const Block block = walk.block<kSide>(step, block_, plan_.tiling.aligns_blocks);
        const unsigned flags = window_flags(reach, block, block_);
        const Span loaded{block.origin, block.origin + block_};
        if (flags == kVisits) tally.columns[index] += block_;
        if (flags > kVisits)
          tally.columns[index] += std::max(0, intersection(intersection(seen, block.columns), loaded).size());
      }
    }
  }

  const Job& job_;
  int block_;
  Plan plan_;
  Packing rows_;
  int heads_;
};

TEST(BackwardTiling, WritesEachRowOnceAndTakesInEachPairOnceOnBothSides) {
  int split = 0;
  for (int seed = 0; seed < 300; ++seed) {
    Layout layout(seed);
    layout.job.k.entries = layout.job.schedule.keys.sequences;
    const int block = seed % 2 == 0 ? 32 : 64;
    const Coverage<Side::kQueries> queries(layout, block);
    ASSERT_TRUE(queries.by_the_kernel() == queries.by_the_rule()) << "seed " << seed;
    const Coverage<Side::kKeys> keys(layout, block);
    ASSERT_TRUE(keys.by_the_kernel() == keys.by_the_rule()) << "seed " << seed;
    split += keys.is_split() ? 1 : 0;
  }
  EXPECT_GT(split, 0);
}

}  // namespace
}  // namespace headroom::attention::gpu::backward

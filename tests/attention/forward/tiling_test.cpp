// The GPU kernels' index arithmetic, run on the host against the reference's idea of who sees what.
#include "attention/forward/tiling.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include "attention/forward/layout.hpp"
#include "base/random.hpp"

namespace headroom::attention::gpu {
namespace {

/// Calls `visit(sequence, token, head, keys, writes)` for each row of each work item, with how many keys
/// count in it.
void for_each_row(const Layout& layout, auto visit) {
  const Schedule& schedule = layout.job.schedule;
  const Tiling tiling = plan_tiling(layout.job, layout.shape, layout.sm_count);
  const int block_keys = layout.shape.block_keys;
  for (int work = 0; work < tiling.work_items(); ++work) {
    const Tile tile = find_tile(schedule, tiling, work);
    if (tile.tokens.size() <= 0) continue;
    ASSERT_LE(tile.tokens.size(), tiling.tile_tokens);
    const Span keys = tiling.spans_sequences
                          ? keys_of_run(schedule, tile.sequence, tile.tokens)
                          : keys_of_tokens(tokens_of(schedule, tile.sequence), schedule.window, tile.tokens);
    const KeyWalk walk = plan_walk(tiling, block_keys, keys, tile.part);
    for (int token = tile.tokens.begin; token < tile.tokens.end; ++token) {
      const int sequence =
          tiling.spans_sequences ? sequence_of(schedule.queries, token, tile.sequence) : tile.sequence;
      const Span seen = tokens_of(schedule, sequence).keys_seen(schedule.window, token);
      const Span wanted = walk.blocks_of(seen, block_keys);
      const Span inner = walk.blocks_inside(seen, block_keys);
      int multiplied = 0;
      for (int index = wanted.begin; index < wanted.end; ++index) {
        ASSERT_LT(index, walk.blocks);
        const KeyBlock block = walk.block<false>(index, block_keys);
        ASSERT_TRUE(!tiling.aligns_blocks || block.begin % block_keys == 0);
        const bool is_unmasked = index >= inner.begin && index < inner.end;
        multiplied +=
            is_unmasked ? block_keys : std::max(0, intersection({block.begin, block.end}, seen).size());
      }
      const int last = std::min(tile.first_in_group + (1 << tiling.pack_shift), layout.job.group);
      const bool writes = tile.part < tiling.part_stride;
      for (int head = tile.first_in_group; head < last; ++head)
        visit(sequence, token, tile.key_head * layout.job.group + head, multiplied, writes);
    }
  }
}

int keys_by_the_rule(const Layout& layout, int sequence, int token) {
  const auto& [queries, keys, window] = layout.job.schedule;
  if (sequence >= queries.sequences) return 0;
  const auto real_count = [&](const Packing& side, const std::vector<int>& offsets) {
    return side.lengths != nullptr ? side.lengths[sequence] : offsets[sequence + 1] - offsets[sequence];
  };
  const int query_count = real_count(queries, layout.query_offsets);
  const int key_count = real_count(keys, layout.key_offsets);
  const int room = layout.query_offsets[sequence + 1] - layout.query_offsets[sequence];
  const int query = token - (queries.is_packed ? layout.query_offsets[sequence] : 0) -
                    (queries.pads_left ? room - query_count : 0);
  if (query < 0 || query >= query_count) return 0;
  const int place = query + key_count - query_count;
  const int first = window.left < 0 ? 0 : std::max(0, place - window.left);
  const int last = window.right < 0 ? key_count - 1 : std::min(key_count - 1, place + window.right);
  return std::max(0, last - first + 1);
}

TEST(AttendTiling, WritesEveryRowOnceFromExactlyItsKeys) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const Layout layout(seed);
    const Packing& queries = layout.job.schedule.queries;
    const std::int64_t heads = layout.job.group * layout.job.k.heads;
    std::vector<int> writers(heads * queries.tokens * (queries.is_packed ? 1 : queries.sequences));
    std::vector<int> missing(writers.size());
    for_each_row(layout, [&](int sequence, int token, int head, int keys, bool writes) {
      const std::int64_t row =
          (locate(queries, sequence, token).entry * std::int64_t{queries.tokens} + token) * heads + head;
      writers.at(row) += writes ? 1 : 0;
      missing.at(row) += (writes ? keys_by_the_rule(layout, sequence, token) : 0) - keys;
    });
    ASSERT_EQ(std::ranges::count(writers, 1), writers.size());
    ASSERT_EQ(std::ranges::count(missing, 0), missing.size());
  }
}

TEST(AttendTiling, StaysInBoundsWhateverTheOffsetsAndLengthsHold) {
  for (int seed = 0; seed < 300; ++seed) {
    Layout layout(seed);
    const std::array arrays{&layout.query_offsets, &layout.key_offsets, &layout.query_lengths,
                            &layout.key_lengths};
    for (int i = 0; i < 4; ++i) {
      std::vector<int>& numbers = *arrays.at(random_bits(seed, 200 + i) % 4);
      numbers[random_bits(seed, 210 + i) % numbers.size()] =
          static_cast<int>(random_bits(seed, 220 + i)) >> (i % 2 * 20);
    }
    const Schedule& schedule = layout.job.schedule;
    const Tiling tiling = plan_tiling(layout.job, layout.shape, layout.sm_count);
    const auto is_inside = [](Span span, int tokens) {
      return span.size() <= 0 || (span.begin >= 0 && span.end <= tokens);
    };
    for (int work = 0; work < tiling.work_items(); ++work) {
      const Tile tile = find_tile(schedule, tiling, work);
      ASSERT_TRUE(is_inside(tile.tokens, schedule.queries.tokens) && tile.tokens.size() <= tiling.tile_tokens)
          << seed;
      ASSERT_TRUE(tile.sequence >= 0 && tile.sequence <= schedule.queries.sequences) << seed;
      if (tiling.spans_sequences) {
        ASSERT_TRUE(is_inside(keys_of_run(schedule, tile.sequence, tile.tokens), schedule.keys.tokens))
            << seed;
      }
    }
  }
}

Tiling tiling_of(int sequences, int queries, int keys, int group, int key_heads, int right) {
  Job job{.schedule = {.queries = {.sequences = sequences, .tokens = queries, .is_packed = false},
                       .keys = {.sequences = sequences, .tokens = keys, .is_packed = false},
                       .window = {.right = right}},
          .group = group};
  job.k.heads = key_heads;
  return plan_tiling(job, {.rows = 128, .block_keys = 128, .largest_pack = 64}, 132);
}

TEST(AttendTiling, SplitsTheKeysWhereSmsWouldBeIdle) {
  EXPECT_EQ(tiling_of(1, 64, 32768, 4, 8, 0).work_items(), 128);
  EXPECT_EQ(tiling_of(16, 1, 8192, 7, 8, -1).work_items(), 128);
  EXPECT_EQ(tiling_of(4, 8192, 8192, 1, 16, 0).split_items(), 0);
  EXPECT_EQ(tiling_of(1, 4608, 4608, 1, 23, -1).split_items(), 36 * 23 % 132);
}

TEST(AttendTiling, WalksOnlyTheListedBlocks) {
  const std::array entries{4 * 1 + 1, 4 * 2, 4 * 5 + 2, 4 * 7};
  const std::array before{0, 0, 1, 2, 2, 2, 3, 3, 4};
  const BlockList list{entries.data(), before.data()};
  const Tiling tiling{.splits = 2, .aligns_blocks = true};
  const KeyWalk whole = plan_walk(tiling, 32, {40, 200}, -1, list);
  ASSERT_EQ(whole.blocks, 3);
  EXPECT_EQ(whole.block<true>(0, 32).begin, 160);
  EXPECT_EQ(whole.block<true>(0, 32).kind, BlockKind::kBias);
  EXPECT_EQ(whole.block<true>(2, 32).kind, BlockKind::kBits);
  const KeyWalk second = plan_walk(tiling, 32, {40, 200}, 1, list);
  EXPECT_EQ(second.blocks, 1);
  EXPECT_EQ(second.keys.begin, 40);
  EXPECT_EQ(second.keys.end, 64);
  EXPECT_EQ(plan_walk(tiling, 32, {100, 150}, -1, list).blocks, 0);
}

TEST(AttendTiling, MarksTheEntriesThatALaneSees) {
  const KeyBlock block{100, 220};
  for (int begin = 90; begin < 240; begin += 7) {
    for (int end = begin; end < 240; end += 3) {
      for (int i = 0; i < 4 * 32; ++i) {
        const int key = block.begin + i / 8 * 8 + i % 4 * 2 + i / 4 % 2;
        ASSERT_EQ(entries_seen({begin, end}, block, i % 4) >> (i / 4) & 1,
                  key >= begin && key < std::min(end, block.end));
      }
    }
  }
}

TEST(Divisor, DividesEveryDividendOfAnInt) {
  for (int i = 0; i < 20000; ++i) {
    const int divisor = std::max(1, static_cast<int>(random_bits(1, i) >> (33 + i % 31)));
    const int multiple = INT_MAX / divisor * divisor;
    for (const int dividend : {0, divisor - 1, divisor, multiple - 1, multiple, INT_MAX}) {
      ASSERT_EQ(dividend / Divisor(divisor), dividend / divisor);
      ASSERT_EQ(dividend % Divisor(divisor), dividend % divisor);
    }
  }
}

}  // namespace
}  // namespace headroom::attention::gpu

#include "attention/forward/row_schedule.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "attention/common/generate.hpp"
#include "base/random.hpp"

namespace headroom::attention {
namespace {

using testing::FieldsAre;

Packing packed_rows(const std::vector<int>& offsets, int tokens) {
  return {.offsets = offsets.data(), .sequences = static_cast<int>(offsets.size()) - 1, .tokens = tokens};
}

Span keys_of(const Schedule& schedule, int token) {
  return keys_seen(schedule, sequence_of(schedule.queries, token, 0), token);
}

TEST(AttendRows, AlignWindowsToTheLastKey) {
  const std::vector<int> queries{0, 4, 4, 6};
  const std::vector<int> keys{0, 2, 5, 15};
  const Schedule schedule{
      .queries = packed_rows(queries, 7), .keys = packed_rows(keys, 15), .window = {3, 0}};
  std::vector<Span> seen(7);
  for (int token = 0; token < 7; ++token) seen[token] = keys_of(schedule, token);
  EXPECT_THAT(seen, testing::ElementsAre(FieldsAre(0, 0), FieldsAre(0, 0), FieldsAre(0, 1), FieldsAre(0, 2),
                                         FieldsAre(10, 14), FieldsAre(11, 15), FieldsAre(0, 0)));
}

TEST(AttendRows, FindTheirSequenceFromAnyEarlierOne) {
  for (int seed = 0; seed < 200; ++seed) {
    std::vector<int> offsets = random_lengths(2 + seed % 30, 0, seed % 7, seed);
    offsets[0] = 0;
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    const Packing packing = packed_rows(offsets, offsets.back() + 2);
    for (int token = 0; token < packing.tokens; ++token) {
      const auto expected = static_cast<int>(std::ranges::upper_bound(offsets, token) - offsets.begin()) - 1;
      for (int from = 0; from <= expected; ++from)
        ASSERT_EQ(sequence_of(packing, token, from), expected) << "seed " << seed;
    }
  }
}

TEST(AttendRows, StayInBoundsWhateverTheOffsetsHold) {
  for (int seed = 0; seed < 500; ++seed) {
    std::vector<int> queries = random_lengths(8, -100, 400, seed);
    std::vector<int> keys = random_lengths(8, -100, 400, ~seed);
    queries[seed % 8] = static_cast<int>(random_bits(seed, 50));
    keys[seed % 7] = static_cast<int>(random_bits(seed, 51));
    const Schedule schedule{.queries = packed_rows(queries, 300),
                            .keys = packed_rows(keys, 200),
                            .window = {seed % 5 - 1, seed % 3 - 1}};
    for (int token = 0; token < 384; ++token) {
      const Span seen = keys_of(schedule, token);
      ASSERT_TRUE(0 <= seen.begin && seen.begin <= seen.end && seen.end <= 200) << "seed " << seed;
    }
  }
}

/// How often the four lanes of a row take each key, over all blocks of a tile.
std::vector<int> visits(Span tile, Span row, int tokens) {
  std::vector<int> counts(tokens);
  for (int index = 0; index * kBlockKeys < tile.end - tile.begin; ++index) {
    const Span block = key_block(tile, index);
    for (int column = 0; column < kBlockKeys; ++column) {
      if ((entries_seen(row, block, column / 2 % 4) >> (column / 8 * 2 + column % 2) & 1) != 0)
        ++counts.at(block.begin + column);
    }
  }
  return counts;
}

TEST(AttendRows, TakeEachOfTheirKeysOnce) {
  constexpr int kTokens = 500;
  for (int seed = 0; seed < 1000; ++seed) {
    std::vector<int> bounds = random_lengths(4, 0, kTokens, seed);
    std::ranges::sort(bounds);
    std::vector<int> expected(kTokens);
    std::fill(expected.begin() + bounds[1], expected.begin() + bounds[2], 1);
    ASSERT_EQ(visits({bounds[0], bounds[3]}, {bounds[1], bounds[2]}, kTokens), expected) << "seed " << seed;
  }
}

TEST(AttendRows, AreDealtOutOnceAndEndWithTheFirstTile) {
  for (int tiles = 1; tiles < 70; ++tiles) {
    for (const int run_tiles : {1, 3, 16}) {
      const WorkOrder order{.tiles = tiles, .head_packs = 1 + tiles % 5, .run_tiles = run_tiles};
      std::vector<int> dealt(order.size());
      for (int i = 0; i < order.size(); ++i)
        ++dealt.at(order[i].tile * order.head_packs + order[i].head_pack);
      ASSERT_THAT(dealt, testing::Each(1));
      ASSERT_EQ(order[order.size() - 1].tile, 0);
    }
  }
}

}  // namespace
}  // namespace headroom::attention

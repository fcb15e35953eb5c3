#include "attention/forward/cpu/schedule.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "attention/common/generate.hpp"
#include "attention/common/reference.hpp"
#include "attention/forward/job.hpp"
#include "base/random.hpp"

namespace headroom::attention {
namespace {

Packing packing_of(const std::vector<int>& offsets, int tokens) {
  return {.offsets = offsets.data(), .sequences = static_cast<int>(offsets.size()) - 1, .tokens = tokens};
}

std::vector<Tile> tiles_of(const Schedule& schedule, int tile_rows) {
  std::vector<Tile> tiles;
  for (int slot = 0; slot < slot_count(schedule.queries, tile_rows); ++slot) {
    if (const Tile tile = find_tile(schedule, tile_rows, slot); tile.row_end > 0) tiles.push_back(tile);
  }
  return tiles;
}

TEST(AttendSchedule, CutsFromTheEndOfEachSequence) {
  const std::vector<int> queries{0, 10, 10, 13};
  const std::vector<int> keys{0, 6, 8, 28};
  const Schedule schedule{
      .queries = packing_of(queries, 14), .keys = packing_of(keys, 30), .window = {.right = 0}};
  using testing::FieldsAre;
  EXPECT_THAT(tiles_of(schedule, 4),
              testing::ElementsAre(FieldsAre(0, 0, 10, 6, 0, 6), FieldsAre(0, 0, 6, 2, 0, 2),
                                   FieldsAre(0, 0, 2, 0, 0, 0), FieldsAre(10, 8, 3, 20, 0, 20),
                                   FieldsAre(13, 0, 1, 0, 0, 0)));
}

TEST(AttendSchedule, CoversEveryTokenOnce) {
  for (int seed = 0; seed < 300; ++seed) {
    std::vector<int> offsets = random_lengths(1 + seed % 9, 0, seed % 70, seed);
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    const Packing packing = packing_of(offsets, offsets.back() + seed % 40);
    const int tile_rows = 1 + seed % 17;
    std::vector<int> visits(packing.tokens);
    for (const Tile& tile : tiles_of({.queries = packing, .keys = packing}, tile_rows)) {
      for (int row = std::max(0, tile.row_end - tile_rows); row < tile.row_end; ++row) {
        ++visits.at(tile.query_origin + row);
      }
    }
    ASSERT_THAT(visits, testing::Each(1)) << "seed " << seed;
  }
}

TEST(AttendSchedule, ShowsEachRowItsWindowAndNoTileMoreThanItsRowsSee) {
  for (int seed = 0; seed < 1000; ++seed) {
    const std::vector<int> drawn = random_lengths(6, 0, 40, seed);
    const std::vector<int> offsets{0, 40, 80};
    const AttendBatch batch{.q = {.tokens = 83, .heads = 1, .dim = 1},
                            .k = {.tokens = 80},
                            .cu_seqlens_q = offsets,
                            .seqlens_q = std::span(drawn).first(2),
                            .seqlens_k = std::span(drawn).subspan(2, 2),
                            .pads_left = seed % 2 == 0};
    const AttendWindow window{drawn[4] / 2 - 1, drawn[5] / 4 - 1};
    const Schedule schedule = schedule_of(batch, false, window);
    const int tile_rows = 1 + seed % 17;
    std::vector<int> visits(batch.q.tokens);
    int pairs = 0;
    for (const Tile& tile : tiles_of(schedule, tile_rows)) {
      std::vector<int> viewers(tile.key_end);
      for (int row = std::max(0, tile.row_end - tile_rows); row < tile.row_end; ++row) {
        const Span expected = visible_keys(schedule, tile.query_origin + row);
        const int begin = std::clamp(window_of(tile, row).begin, 0, tile.key_end);
        const int end = std::clamp(window_of(tile, row).end, begin, tile.key_end);
        ASSERT_EQ(end - begin, expected.size()) << "seed " << seed;
        ASSERT_TRUE(begin == end || tile.key_origin + begin == expected.begin) << "seed " << seed;
        std::fill(viewers.begin() + begin, viewers.begin() + end, 1);
        ++visits.at(tile.query_origin + row);
        pairs += expected.size();
      }
      ASSERT_THAT(viewers, testing::Each(1)) << "seed " << seed;
    }
    ASSERT_THAT(visits, testing::Each(1)) << "seed " << seed;
    ASSERT_EQ(count_operations(batch, false, window), 4 * pairs) << "seed " << seed;
  }
}

bool lies_within(int origin, int count, int tokens) {
  return origin >= 0 && count >= 0 && origin + count <= tokens;
}

TEST(AttendSchedule, StaysInBoundsWhateverTheOffsetsAndLengthsHold) {
  for (int seed = 0; seed < 2000; ++seed) {
    std::vector<int> queries = random_lengths(8, -100, 400, seed);
    std::vector<int> keys = random_lengths(8, -100, 400, ~seed);
    queries[seed % 8] = static_cast<int>(random_bits(seed, 50));
    keys[seed % 7] = static_cast<int>(random_bits(seed, 51));
    Schedule schedule{.queries = packing_of(queries, 300),
                      .keys = packing_of(keys, 200),
                      .window = {seed % 5 * 9 - 1, seed % 2 - 1}};
    if (seed % 3 != 0) {
      schedule.queries.lengths = keys.data();
      schedule.keys.lengths = queries.data();
      schedule.queries.pads_left = schedule.keys.pads_left = seed % 3 == 1;
    }
    for (const Tile& tile : tiles_of(schedule, 16)) {
      ASSERT_TRUE(lies_within(tile.query_origin, tile.row_end, 300)) << "seed " << seed;
      ASSERT_TRUE(lies_within(tile.key_origin, tile.key_end, 200)) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace headroom::attention

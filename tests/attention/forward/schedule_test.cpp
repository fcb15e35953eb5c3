#include "attention/forward/cpu/schedule.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <vector>

#include "attention/common/generate.hpp"
#include "attention/common/reference.hpp"
#include "attention/forward/job.hpp"

namespace headroom::attention {
namespace {

TEST(AttendSchedule, CutsFromTheEndOfEachSequenceAndStartsWithTheHeaviest) {
  const std::vector<int> offsets{0, 100, 100, 103};
  const AttendBatch batch{.q = {.tokens = 104}, .k = {.tokens = 103}, .cu_seqlens_q = offsets};
  using testing::FieldsAre;
  EXPECT_THAT(cpu::plan_tiles(schedule_of(batch, true), 2, 1).tiles,
              testing::ElementsAre(
                  FieldsAre(0, 192, 8, FieldsAre(0, 100), -1), FieldsAre(0, 8, 0, FieldsAre(0, 4), -1),
                  FieldsAre(2, 6, 200, FieldsAre(100, 103), -1), FieldsAre(3, 2, 206, FieldsAre(0, 0), -1)));
}

TEST(AttendSchedule, SplitsKeysOnlyWhereTilesAreFew) {
  const auto plan_for = [](int sequences) {
    const AttendBatch step{.q = {.tokens = 1, .entries = sequences},
                           .k = {.tokens = 8192, .entries = sequences}};
    return cpu::plan_tiles(schedule_of(step), 4, 8);
  };
  EXPECT_EQ(plan_for(1).tiles.size(), 16);
  EXPECT_EQ(plan_for(1).partial_rows, 16 * 4);
  EXPECT_EQ(plan_for(32).tiles.size(), 32);
  EXPECT_EQ(plan_for(32).partial_rows, 0);
}

TEST(AttendSchedule, ShowsEachRowEachKeyOfItsWindowOnce) {
  for (int seed = 0; seed < 300; ++seed) {
    const std::vector<int> seqlens_q = random_lengths(2, 0, 90, seed);
    const std::vector<int> seqlens_k = random_lengths(2, 0, seed % 3 == 0 ? 4000 : 90, ~seed);
    const std::vector<int> cu_seqlens_q{0, 90, 180};
    const AttendBatch batch{.q = {.tokens = 183, .heads = 1, .dim = 1},
                            .k = {.tokens = 4000, .entries = 2},
                            .v = {.dim = 2},
                            .cu_seqlens_q = cu_seqlens_q,
                            .cu_seqlens_k = {},
                            .seqlens_q = seqlens_q,
                            .seqlens_k = seqlens_k,
                            .pads_left = seed % 2 == 0};
    const AttendWindow window{seed % 7 * seed % 40 - 1, seed % 11 - 1};
    const Schedule schedule = schedule_of(batch, false, window);
    const int group = 1 + seed % 5;
    std::vector<int> unseen(batch.q.tokens * group);
    std::vector<int> writes(unseen.size());
    int pairs = 0;
    for (int row = 0; row < std::ssize(unseen); ++row)
      pairs += unseen[row] = place_query(schedule, row / group).keys.size();
    const cpu::TilePlan plan = cpu::plan_tiles(schedule, group, 1);
    for (const cpu::Tile& tile : plan.tiles) {
      for (std::int64_t row = tile.first_row; row < tile.first_row + tile.rows; ++row) {
        unseen.at(row) -=
            std::max(0, intersection(place_query(schedule, row / group).keys, tile.keys).size());
        writes.at(row) += tile.is_split() ? 0 : 1;
      }
    }
    for (const cpu::SplitTile& tile : plan.split_tiles) {
      for (int row = 0; row < tile.first.rows; ++row) ++writes.at(tile.first.first_row + row);
    }
    ASSERT_THAT(unseen, testing::Each(0)) << "seed " << seed;
    ASSERT_THAT(writes, testing::Each(1)) << "seed " << seed;
    ASSERT_EQ(count_operations(batch, false, window), 6 * pairs / group) << "seed " << seed;
  }
}

}  // namespace
}  // namespace headroom::attention

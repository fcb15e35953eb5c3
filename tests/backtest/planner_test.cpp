#include "backtest/planning/planner.hpp"

#include "backtest/fixtures.hpp"
#include "backtest/market/generate.hpp"
#include "backtest/planning/look_ahead.hpp"
#include "support/property.hpp"

namespace headroom::backtest {
namespace {

constexpr Capacity kRoomy{
    .batch_combinations = 1 << 20, .batch_bytes = 1 << 30, .tile_bytes = 1 << 22, .walk_tasks = 64};

Plan plan_of(const Strategy& strategy, const std::vector<Parameter>& grid, int bars = 5000,
             const Capacity& capacity = kRoomy) {
  const Prices prices = random_walk(bars, 1);
  return plan_batch(Job(prices, strategy, grid, {}), 0, capacity);
}

TEST(SweepPlanner, ComputesEachDistinctSeriesOnce) {
  // close; wma of 2, 3, 6 and 12; hma(12); and one hma3, since 12 and 13 round to the same lengths.
  EXPECT_EQ(plan_of({.long_rule = "hma3(n) > hma(12)"}, {Parameter::parse("n=12,13")})
                .signals.axes[0]
                .series.size(),
            7);
}

TEST(SweepPlanner, OppositeRulesShareTheirComparisonsHoweverWritten) {
  const std::vector grid = {Parameter::parse("n=1:16"), Parameter::parse("m=21:52")};
  EXPECT_EQ(
      plan_of({.long_rule = "wma(n) > wma(m)", .short_rule = "wma(m) > wma(n)"}, grid).signals.blocks.size(),
      32);
}

TEST(SweepPlanner, ALinearIndicatorOnATimeframeIsOneSeriesOfTheBars) {
  // The close, the offsets of the candles, and the gather.
  EXPECT_EQ(plan_of({.long_rule = "hma3(24)@1h > close"}, {}).signals.axes[0].series.size(), 3);
}

TEST(SweepPlanner, MemoryDoesNotGrowWithTheBars) {
  const std::vector grid = {Parameter::parse("n=6:50"), Parameter::parse("m=6:50")};
  const Plan shorter = plan_of(two_length_strategy(), grid, 10'000);
  const Plan longer = plan_of(two_length_strategy(), grid, 200'000);
  EXPECT_EQ(shorter.signals.axes[0].value_count(), longer.signals.axes[0].value_count());
  EXPECT_EQ(shorter.signals.word_count(), longer.signals.word_count());
}

TEST(SweepPlanner, ABatchEndsWhereItsSeriesFillTheBudget) {
  Capacity tight = kRoomy;
  tight.batch_bytes = 1 << 22;
  const Plan plan = plan_of(Strategy::named("hma-hma3"), {Parameter::parse("n=6:2000")}, 5000, tight);
  EXPECT_GT(plan.rows(), 10);
  EXPECT_LE(plan.signals.axes[0].value_count() * sizeof(double), tight.batch_bytes);
}

TEST(SweepPlanner, LookingAheadGivesThePlansOfOneThread) {
  const Prices prices = random_walk(5000, 1);
  const Job job(prices, Strategy::named("hma-hma3"), {Parameter::parse("n=6:700")}, {});
  for (const std::size_t bytes : {1 << 22, 1 << 24, 1 << 30}) {
    const Capacity capacity{.batch_combinations = 150, .batch_bytes = bytes, .plans_ahead = true};
    for (const int threads : {1, 16}) {
      LookAhead plans(job, capacity, threads);
      for (std::size_t first = 0; first < job.grid().size();) {
        const Plan expected = plan_batch(job, first, capacity);
        const Plan plan = plans.next();
        ASSERT_EQ(plan.rows(), expected.rows()) << first;
        EXPECT_EQ(plan.accounts.combinations[0].go_long.first_defined,
                  expected.accounts.combinations[0].go_long.first_defined);
        first += plan.rows();
      }
    }
  }
}

TEST(SweepPlanner, AGridWithAnOperandForEachRowIsPlannedInParts) {
  Capacity capacity = kRoomy;
  capacity.plans_ahead = true;
  const std::vector<Parameter> grid{Parameter::parse("n=6:205"), Parameter::parse("k=2:101")};
  EXPECT_EQ(plan_of({.long_rule = "sma(n) > sma(k)"}, grid, 5000, capacity).rows(), 20000);
  EXPECT_LT(plan_of({.long_rule = "close < bb_lower(n, k)"}, grid, 5000, capacity).rows(), 10000);
}

TEST(SweepPlanner, SplitsTimeOnlyForNarrowGrids) {
  EXPECT_GT(plan_of(Strategy::named("hma-hma3"), {Parameter::parse("n=6:9")}).accounts.shape.pieces, 1);
  EXPECT_EQ(plan_of(Strategy::named("hma-hma3"), {Parameter::parse("n=6:99")}).accounts.shape.pieces, 1);
}

TEST(SweepBits, TheLatchIsABarByBarSwitch) {
  test::expect_property([](std::uint64_t seed, bool before) {
    const Word events = random_bits(seed, 0) & random_bits(seed, 1) & random_bits(seed, 2);
    const Word set = events & random_bits(seed, 3);
    const Word latched = latch(set, events & ~set, before);
    bool on = before;
    for (int bar = 0; bar < kWordBars; ++bar) {
      if (has_bar(events, bar)) on = has_bar(set, bar);
      RC_ASSERT(has_bar(latched, bar) == on);
    }
  });
}

}  // namespace
}  // namespace headroom::backtest

// Pruning, ranking without the table, and the guards against fooling oneself.
#include <gmock/gmock.h>

#include "backtest/analysis/windows.hpp"
#include "backtest/fixtures.hpp"
#include "headroom/trace.hpp"
#include "support/errors.hpp"

namespace headroom::test {
namespace {

using testing::ElementsAre;

const Strategy kCrossing{.long_rule = "sma(fast) > sma(slow)", .short_rule = "sma(fast) < sma(slow)"};
const SweepOptions kOnCpu{.fee = 0.0005, .device = Device::cpu()};

std::vector<Parameter> lengths() {
  return {Parameter::parse("fast=2:30:2"), Parameter::parse("slow=5:60:5")};
}

TEST(SweepWhere, KeepsTheRowsThatMeetIt) {
  const Prices prices = ticking_prices(900, 1, 0.01);
  SweepOptions options = kOnCpu;
  const SweepResult all = sweep(prices, kCrossing, lengths(), options);
  options.where = "2 * fast <= slow and slow != 30";
  const SweepResult some = sweep(prices, kCrossing, lengths(), options);
  std::size_t kept = 0;
  for (std::size_t row = 0; row < all.rows.size(); ++row) {
    const auto values = all.combination(row);
    if (2 * values[0] > values[1] || values[1] == 30) continue;
    EXPECT_EQ(some.combination(kept), values);
    EXPECT_TRUE(same_rows({some.rows[kept++]}, {all.rows[row]}));
  }
  EXPECT_EQ(some.combinations, kept);
  EXPECT_ERROR(sweep(prices, {.long_rule = "sma(slow - fast) > 1"}, lengths(), kOnCpu), InputError,
               "a length is");
  EXPECT_TRUE(sweep(prices, {.long_rule = "sma(slow - fast) > 1"}, lengths(), options).check.passed);
}

TEST(SweepTop, IsTheHeadOfTheWholeRankingAcrossBatches) {
  const Prices prices = ticking_prices(100, 2, 0.01);
  const Strategy strategy{.long_rule = "close > low_mark", .short_rule = "close < high_mark"};
  const std::vector grid{Parameter::parse("low_mark=3.7:4.3:0.002"),
                         Parameter::parse("high_mark=3.7:4.3:0.002")};
  SweepOptions options{.rank_by = "sharpe", .top = 7, .device = Device::cpu()};
  const SweepResult all = sweep(prices, strategy, grid, options);
  options.only_top = true;
  const SweepResult top = sweep(prices, strategy, grid, options);
  ASSERT_EQ(top.rows.size(), 7);
  EXPECT_EQ(top.places, all.ranking);
  EXPECT_EQ(top.total_trades, all.total_trades);
  EXPECT_EQ(top.check.rows, all.check.rows);
  EXPECT_TRUE(top.check.passed);
  EXPECT_EQ(top.guards->deflated_sharpe, all.guards->deflated_sharpe);
}

TEST(SweepGuards, BuyAndHoldPaysOneEntry) {
  const Guards guards =
      sweep(bars_of({10, 8, 15}), {.long_rule = "close > 99", .stop_loss = "1%"}, {}, {.fee = 0.01})
          .guards.value();
  EXPECT_NEAR(guards.buy_and_hold.total_return, 1.5 / 1.01 - 1, 1e-12);
  EXPECT_TRUE(std::isnan(guards.deflated_sharpe));
}

TEST(SweepGuards, BuyAndHoldStartsWhereTheWinnerCould) {
  const Guards guards = sweep(bars_of({1, 8, 10, 15}), {.long_rule = "close > sma(3)"}, {}).guards.value();
  EXPECT_EQ(guards.held_from, 2);
  EXPECT_NEAR(guards.buy_and_hold.total_return, 0.5, 1e-12);
  for (const Strategy& early : {Strategy{.long_rule = "close > 2 or sma(4) < 0"},
                                Strategy{.long_rule = "close > 2", .exit_long = "sma(400) < 0"}})
    EXPECT_EQ(sweep(bars_of({1, 8, 10, 15}), early, {}).guards->held_from, 1);
}

TEST(SweepGuards, BuyAndHoldGrowsOverTheDaysThatItIsHeld) {
  const Guards guards =
      sweep(bars_of({1, 8, 10, 15}), {.long_rule = "close > sma(3)"}, {}, {.periods_per_year = 2})
          .guards.value();
  EXPECT_NEAR(guards.buy_and_hold.cagr, 0.5, 1e-12);
}

/// Ten years of days that gain 25% a year. Each return repeats that share of the one before.
Prices drifting_walk(std::uint64_t seed, double momentum = 0) {
  std::vector<double> close{100};
  double step = 0;
  while (close.size() < 2520) {
    step = momentum * step + 0.01 * random_normal(seed, close.size());
    close.push_back(close.back() * std::exp(0.001 + step));
  }
  return bars_of(close);
}

TEST(SweepGuards, TheDeflatedSharpeRatioTakesNoDriftForSkillButFindsAnEdge) {
  const auto passes = [](const Prices& prices, const char* exit = "") {
    const SweepOptions options{
        .rank_by = "sharpe", .check = Replay::kOff, .device = Device::cpu(), .threads = 1};
    const Strategy strategy{.long_rule = "close > sma(n)", .exit_long = exit};
    return sweep(prices, strategy, {Parameter::parse("n=2:200:6")}, options).guards->deflated_sharpe > 0.95;
  };
  for (const char* exit : {"", "close < sma(500)"}) {
    int by_luck = 0;
    for (int seed = 0; seed < 100; ++seed) by_luck += passes(drifting_walk(seed), exit) ? 1 : 0;
    EXPECT_LE(by_luck, 10) << exit;
  }
  for (int seed = 0; seed < 5; ++seed) EXPECT_TRUE(passes(drifting_walk(seed, 0.25))) << seed;
}

std::vector<std::array<std::size_t, 3>> bars_of_folds(const Prices& prices, const Windows& windows) {
  std::vector<std::array<std::size_t, 3>> bars;
  for (const Fold& fold : backtest::cut_folds(prices, windows))
    bars.push_back({fold.train_begin, fold.test_begin, fold.test_end});
  return bars;
}

TEST(WalkForward, WindowsRollOrExpandByCountBarsOrTime) {
  using Bars = std::array<std::size_t, 3>;
  Prices prices = bars_of(std::vector(11, 1.0));
  EXPECT_THAT(bars_of_folds(prices, Windows::parse("2")), ElementsAre(Bars{0, 7, 9}, Bars{2, 9, 11}));
  EXPECT_THAT(bars_of_folds(prices, {.train = "5", .test = "4", .expanding = true}),
              ElementsAre(Bars{0, 5, 9}, Bars{0, 9, 11}));
  prices.time.back() += 4 * 24 * kHour;
  EXPECT_THAT(bars_of_folds(prices, Windows::parse("1w:3d")), ElementsAre(Bars{0, 7, 10}, Bars{6, 10, 11}));
  EXPECT_ERROR(bars_of_folds(prices, Windows::parse("1d:1d")), InputError, "no bar to train on");
  EXPECT_ERROR(bars_of_folds(prices, Windows::parse("11:1")), InputError, "none of the 11 bars");
  EXPECT_ERROR(Windows::parse("many"), InputError, "TRAIN:TEST");
}

TEST(WalkForward, TradesEachWinnerInTheWindowAfterItsOwn) {
  const Prices prices = ticking_prices(2000, 3, 0.01);
  SweepOptions options = kOnCpu;
  options.fill = Fill::kClose;
  const Strategy strategy{.long_rule = kCrossing.long_rule};
  const WalkForward walked = walk_forward(prices, strategy, lengths(), {}, options);
  ASSERT_EQ(walked.folds.size(), 5);
  EXPECT_TRUE(walked.check.passed);
  double growth = 1;
  for (const Fold& fold : walked.folds) {
    SweepOptions training = options;
    training.start = "bar:" + std::to_string(fold.train_begin);
    const Prices known = bars_of({prices.close.data(), &prices.close[fold.test_begin]});
    const SweepResult alone = sweep(known, strategy, lengths(), training);
    EXPECT_THAT(alone.combination(alone.ranking[0]),
                ElementsAre(fold.winner[0].values[0], fold.winner[1].values[0]));
    const Trace whole = trace(prices, strategy, fold.winner, options);
    for (std::size_t bar = fold.test_begin; bar < fold.test_end; ++bar)
      ASSERT_EQ(walked.out_of_sample.position[bar - walked.out_of_sample.first_bar], whole.position[bar]);
    growth *= 1 + fold.test_return;
  }
  EXPECT_NEAR(walked.out_of_sample.metrics.total_return, growth - 1, 1e-12);
  EXPECT_NEAR(walked.buy_and_hold.total_return, prices.close.back() / prices.close[750] / 1.0005 - 1, 1e-12);
}

TEST(WalkForward, AnIndicatorMayBeLongerThanTheTrainingWindow) {
  const WalkForward walked = walk_forward(ticking_prices(900, 3), {.long_rule = "sma(300) > 0"}, {},
                                          Windows::parse("100:100"), kOnCpu);
  EXPECT_EQ(walked.folds.front().in_sample.exposure, 0);
  EXPECT_EQ(walked.folds.back().in_sample.exposure, 0.99);  // The first fill is at the second open.
}

}  // namespace
}  // namespace headroom::test

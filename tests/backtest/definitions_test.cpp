// Each definition of docs/sweep.md on a few bars, with the answer worked out by hand. The full check holds
// the reference to the same answers.
#include <gmock/gmock.h>

#include <map>

#include "backtest/fixtures.hpp"
#include "headroom/trace.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom::test {
namespace {

using testing::ElementsAre;

constexpr double kClose = 1e-12;

class SweepDefinitions : public OnEveryDevice {
 protected:
  static Metrics run(const Prices& prices, const Strategy& strategy, double fee = 0) {
    const SweepResult result =
        sweep(prices, strategy, {}, {.fee = fee, .check = Replay::kFull, .device = device()});
    EXPECT_TRUE(result.check.passed) << result.check.mismatch;
    EXPECT_EQ(result.device, device());
    return result.rows.at(0);
  }
};

HEADROOM_ON_EVERY_DEVICE(SweepDefinitions);

TEST_P(SweepDefinitions, ALongTradePaysTheFeeOnBothSides) {
  const Metrics row = run(bars_of({9, 12, 15, 10, 8}), {.long_rule = "close > 10"}, 0.01);
  EXPECT_EQ(row.trades, 1);
  EXPECT_NEAR(row.pnl_sum_pct, 100 * (10.0 / 12 - 1 - 0.02), kClose);
  EXPECT_NEAR(row.total_return, 10 * 0.99 / (12 * 1.01) - 1, kClose);
  EXPECT_NEAR(row.max_drawdown, 1 - 10 * 0.99 / 15, kClose);
  EXPECT_EQ(row.exposure, 0.4);
  EXPECT_EQ(row.win_rate, 0);
  EXPECT_EQ(row.profit_factor, 0);
  EXPECT_EQ(row.open_pnl_pct, 0);
}

TEST_P(SweepDefinitions, AShortHoldsItsQuantityAndTheLastPositionStaysOpen) {
  const Metrics row = run(bars_of({10, 12, 5}), {.short_rule = "close > 0"});
  EXPECT_EQ(row.trades, 0);
  EXPECT_NEAR(row.total_return, 0.5, kClose);
  EXPECT_NEAR(row.max_drawdown, 0.2, kClose);
  EXPECT_NEAR(row.open_pnl_pct, 50, kClose);
  EXPECT_NEAR(run(bars_of({10, 12}), {.long_rule = "close > 0"}, 0.01).open_pnl_pct, 19, kClose);
  EXPECT_TRUE(std::isnan(row.win_rate));
  EXPECT_TRUE(std::isnan(row.profit_factor));
}

TEST_P(SweepDefinitions, OpensFillOneBarAfterTheSignal) {
  Prices prices = bars_of({11, 12, 9, 9, 11});
  prices.open = {1, 10, 1, 13, 1};
  const Metrics row = run(prices, {.long_rule = "close > 10"});
  EXPECT_EQ(row.trades, 1);
  EXPECT_NEAR(row.total_return, 0.3, kClose);
  EXPECT_NEAR(row.max_drawdown, 0.25, kClose);
  EXPECT_EQ(row.win_rate, 1);
}

TEST_P(SweepDefinitions, APositionIsKeptWhereNeitherOrBothRulesHold) {
  const Prices prices = bars_of({12, 10, 10, 8, 10});
  EXPECT_EQ(run(prices, {.long_rule = "close > 11", .short_rule = "close < 9"}).trades, 1);
  const Metrics both = run(prices, {.long_rule = "close > 9", .short_rule = "close < 11"});
  EXPECT_EQ(both.trades, 1);
  EXPECT_EQ(both.exposure, 1);
}

TEST_P(SweepDefinitions, ValuesInsideTheBandTie) {
  const Prices prices = bars_of({1 + 0.9e-12, 1 - 0.9e-12, 1 + 1.1e-12, 1 - 1.1e-12, 1});
  EXPECT_EQ(run(prices, {.long_rule = "close > 1"}).exposure, 0.2);
  EXPECT_EQ(run(prices, {.long_rule = "1 > close"}).exposure, 0.2);
  EXPECT_EQ(run(prices, {.long_rule = "close >= 1"}).exposure, 0.8);
  EXPECT_EQ(run(prices, {.long_rule = "close <= 1"}).exposure, 0.8);
}

TEST_P(SweepDefinitions, ARuleIsFalseUntilItsOperandsAreDefined) {
  const Prices prices = bars_of({1, 1, 1, 1, 1});
  EXPECT_EQ(run(prices, {.long_rule = "wma(4) >= close"}).exposure, 0.4);
  EXPECT_EQ(run(prices, {.long_rule = "hma(4) > 0"}).exposure, 0.2);
  EXPECT_EQ(run(prices, {.long_rule = "wma(6) >= close"}).exposure, 0);
  EXPECT_EQ(run(prices, {.long_rule = "hma3(100000000) >= close"}).exposure, 0);
}

TEST_P(SweepDefinitions, TheBandLooksThroughSums) {
  const Prices prices = bars_of({1 + 0.8e-12, 1 + 1.2e-12, 1, 1});
  for (const char* rule : {"close - 1 > 0", "0 < close - 1", "2 * (close - 1) / close > 0",
                           "close - 1 > 1 - close * 1 + (close - 1)"})
    EXPECT_EQ(run(prices, {.long_rule = rule}).exposure, 0.25) << rule;
  EXPECT_EQ(run(bars_of(std::vector(100, 0.1)),
                {.long_rule = "macd != 0 or stdev(hma(9), 5) > 0 or rsi(wma(7), 3) > 0"})
                .exposure,
            0);
}

TEST_P(SweepDefinitions, OperatorsMeanWhatTheySay) {
  const Prices prices = bars_of({1, 2, 3, 3, 4, 2, 3, 1, 5, 5});
  for (const auto& [rule, bars] : std::map<std::string, int>{{"close == 3", 3},
                                                             {"close != 3", 7},
                                                             {"1 + 2 * 3 - -1 - 10 / 2 < close", 3},
                                                             {"close > close[1]", 5},
                                                             {"lag(close, 2) == close", 0},
                                                             {"close < 2 or close > 2 and close > 4", 4},
                                                             {"NOT Close > 1 AND close < 9", 2},
                                                             {"crosses_above(close, 3) or close < 0", 2},
                                                             {"close crosses_below 3 or close < 0", 2},
                                                             {"highest(3) - lowest(3) >= 400%", 2},
                                                             {"max(close, 4) - min(close, 2) == 2", 6},
                                                             {"sqrt(abs(close - 5)) == 2", 2},
                                                             {"sma(7 / 2) > 0", 8}}) {
    EXPECT_DOUBLE_EQ(run(prices, {.long_rule = rule}).exposure * 10, bars) << rule;
  }
}

TEST_P(SweepDefinitions, AnUndefinedOperandMattersUnlessTheOtherDecides) {
  const Prices prices = bars_of({1, 2, 2, 3, 4, 5, 6, 7, 8, 9});
  for (const auto& [rule, bars] : std::map<std::string, int>{{"not sma(4) < 0", 7},
                                                             {"close > 0 or sma(4) > 0", 10},
                                                             {"close > 1 or sma(400) > 0", 9},
                                                             {"close > 0 and sma(4) > 0", 7},
                                                             {"not (close > 1 and sma(400) > 0)", 1},
                                                             {"not (close < 0 or sma(4) < 0)", 7},
                                                             {"not 1 / (close - close[1]) < 0", 8},
                                                             {"wma(1 / (close - close[1]), 3) >= 0", 5},
                                                             {"highest(sqrt(5 - close), 2) >= 0", 5},
                                                             {"not close crosses_above 0", 9},
                                                             {"not close crosses_above 99", 10}}) {
    EXPECT_DOUBLE_EQ(run(prices, {.long_rule = rule}).exposure * 10, bars) << rule;
  }
}

TEST_P(SweepDefinitions, ARecursiveAverageSkipsAnUndefinedValue) {
  Prices prices = bars_of({4, 0.5, 16, 36, 0.5, 0.5, 64});
  prices.volume = {0, 0, 3, 4.5, 4.5, 4.5, 6.25};  // Of the roots 2, 4, 6 and 8.
  const std::string average = "rma(sqrt(close) + 0 * sqrt(close - 1), 2)";
  EXPECT_DOUBLE_EQ(run(prices, {.long_rule = average + " == volume"}).exposure * 7, 5);
  EXPECT_EQ(run(prices, {.long_rule = average + " != volume"}).exposure, 0);
}

TEST_P(SweepDefinitions, ACrossingIsHeldUntilSomethingEndsIt) {
  const Prices prices = bars_of({9, 11, 9, 9.5, 12, 13, 14, 8});
  const std::string crossing = "close crosses_above 10";
  const Strategy to_the_target{.long_rule = crossing, .take_profit = "20%"};
  EXPECT_THAT(trace(prices, to_the_target, {}).position, ElementsAre(0, 1, 1, 1, 1, 1, 0, 0));
  EXPECT_NEAR(run(prices, to_the_target).total_return, 14.0 / 11 - 1, kClose);
  EXPECT_EQ(run(prices, {.long_rule = crossing + " and close > 0", .stop_loss = "90%"}).exposure, 7.0 / 8);
  for (const std::string& rule :
       {crossing, crossing + " and close > 0", "not not " + crossing, crossing + " or close crosses_below 9"})
    EXPECT_ERROR(run(prices, {.short_rule = rule}), InputError, "give --exit-short, --max-bars") << rule;
}

TEST_P(SweepDefinitions, MaxBarsExitsAtTheNthCloseAndTheEntryWaitsOneBar) {
  Prices prices = bars_of({9, 11, 12, 13, 14, 9, 9, 9});
  const Strategy strategy{.long_rule = "close > 10", .max_bars = "2"};
  const Trace traced = trace(prices, strategy, {});
  EXPECT_THAT(traced.position, ElementsAre(0, 1, 1, 0, 1, 1, 0, 0));
  EXPECT_EQ(traced.trades[0].exit, Trade::Exit::kMaxBars);
  EXPECT_NEAR(run(prices, strategy).total_return, 13.0 / 11 * 9 / 14 - 1, kClose);
  prices.open = {1, 1, 10, 1, 15, 20, 1, 30};
  EXPECT_NEAR(run(prices, strategy).total_return, 1.5 * 1.5 - 1, kClose);
}

TEST_P(SweepDefinitions, AnAccountStartsFlatWhileItsIndicatorsSeeEarlierBars) {
  const Prices prices = bars_of({1, 2, 3, 4, 5, 6, 7, 8});  // From 5 January 1970
  const auto between = [&](const char* start, const char* end) {
    const SweepResult result =
        sweep(prices, {.long_rule = "close > sma(n)"}, {Parameter::parse("n=2,4")},
              {.check = Replay::kFull, .device = device(), .start = start, .end = end});
    EXPECT_TRUE(result.check.passed) << result.check.mismatch;
    EXPECT_EQ(result.rows[0].exposure, 1);
    return std::vector{result.rows[0].total_return + 1, result.rows[1].total_return + 1};
  };
  const auto both = [](double growth) { return testing::Each(testing::DoubleNear(growth, kClose)); };
  EXPECT_THAT(between("warm", ""), both(8.0 / 4));
  EXPECT_THAT(between("1970-01-09", "1970-01-10"), both(6.0 / 5));
  EXPECT_THAT(between("1970-01-08 00:01", "1970"), both(8.0 / 5));
  EXPECT_THAT(between("bar:5", "bar:6"), both(7.0 / 6));
}

TEST_P(SweepDefinitions, AnExitClosesItsOwnSideAndBeatsItsEntry) {
  const Prices prices = bars_of({15, 18, 15, 19, 15, 12, 19, 15, 11, 15});
  const Strategy strategy{.long_rule = "close > 17",
                          .short_rule = "close < 13",
                          .exit_long = "close == 19",
                          .exit_short = "close == 11"};
  EXPECT_THAT(trace(prices, strategy, {}).position, ElementsAre(0, 1, 1, 0, 0, -1, -1, -1, 0, 0));
  EXPECT_EQ(run(prices, strategy).exposure, 0.5);
}

TEST_P(SweepDefinitions, SlippageWorsensEveryFill) {
  EXPECT_NEAR(run(bars_of({20, 10}), {.long_rule = "close > 15", .slippage = "1%"}).total_return,
              9.9 / 20.2 - 1, kClose);
  EXPECT_NEAR(run(bars_of({20, 10}), {.short_rule = "close > 15", .slippage = "1%"}).total_return,
              1 - 10.1 / 19.8, kClose);
}

TEST_P(SweepDefinitions, AStopFillsAtItsLevelOrAtAnOpenPastIt) {
  struct Case {
    double open, high, low, close, exit;
  };
  for (const auto& [open, high, low, close, exit] :
       {Case{99, 101, 90, 100, 95}, Case{99, 101, 95, 100, 95}, Case{80, 101, 79, 100, 80},
        Case{99, 120, 96, 100, 110}, Case{115, 120, 90, 100, 115}, Case{99, 120, 90, 100, 95}}) {
    Prices prices = bars_of({100, close});
    prices.open = {100, open};
    prices.high = {100, high};
    prices.low = {100, low};
    const SweepResult result =
        sweep(prices, {.long_rule = "close > 0", .stop_loss = "5%", .take_profit = "10%"}, {},
              {.fill = Fill::kClose, .device = device()});
    EXPECT_TRUE(result.check.passed);
    EXPECT_NEAR(result.rows[0].total_return, exit / 100 - 1, kClose) << open << " " << high << " " << low;
  }
}

TEST_P(SweepDefinitions, ATrailingStopFollowsTheBestPriceAndBlocksItsSide) {
  const Prices prices = bars_of({100, 120, 109, 107, 130, 40, 100, 110});
  const Strategy strategy{.long_rule = "close > 50", .trailing_stop = "10%"};
  const Trace traced = trace(prices, strategy, {});
  EXPECT_THAT(traced.position, ElementsAre(1, 1, 1, 0, 0, 0, 1, 1));
  EXPECT_EQ(traced.trades[0].exit, Trade::Exit::kTrailingStop);
  EXPECT_EQ(traced.trades[1].exit, Trade::Exit::kOpen);
  EXPECT_NEAR(run(prices, strategy).total_return, 1.07 * 1.1 - 1, kClose);
}

TEST_P(SweepDefinitions, ATimeframeSeesItsUnfinishedCandleAndNothingLater) {
  Prices prices = bars_of({10, 20, 30, 60, 50, 40}, 12);
  prices.high = {11, 25, 35, 61, 70, 41};
  for (const auto& [value, expected] :
       std::map<std::string, std::vector<double>>{{"sma(2)@1d", {0, 0, 25, 40, 55, 50}},
                                                  {"sma(2)@1d.closed", {0, 0, 0, 0, 40, 40}},
                                                  {"high@1d", {11, 25, 35, 61, 70, 70}},
                                                  {"close[1]@1d", {0, 0, 20, 20, 60, 60}},
                                                  {"close@1d[1]", {0, 10, 20, 30, 60, 50}},
                                                  {"rma(2)@1d", {0, 0, 25, 40, 45, 40}}}) {
    prices.volume = expected;
    const double defined = 6.0 - std::ranges::count(expected, 0);
    EXPECT_DOUBLE_EQ(run(prices, {.long_rule = value + " == volume"}).exposure * 6, defined) << value;
    EXPECT_EQ(run(prices, {.long_rule = value + " != volume"}).exposure, 0) << value;
  }
}

TEST_P(SweepDefinitions, RuinStopsTrading) {
  const Metrics row =
      run(bars_of({10, 15, 20, 1, 30, 1}), {.long_rule = "close < 2", .short_rule = "close > 5"});
  EXPECT_EQ(row.trades, 0);
  EXPECT_EQ(row.total_return, -1);
  EXPECT_EQ(row.max_drawdown, 1);
  EXPECT_EQ(row.exposure, 2.0 / 6);
}

TEST_P(SweepDefinitions, LosingExactlyEverythingIsRuinHoweverItRounds) {
  for (int cents = 1; cents < 40; ++cents) {
    const double price = 7 + 0.01 * cents;
    const auto expect_ruin = [&](double fallen, const Strategy& strategy, SweepOptions options) {
      options.device = device();
      const SweepResult result =
          sweep(bars_of({price, fallen * price, price, price, price}), strategy, {}, options);
      EXPECT_TRUE(result.check.passed) << result.check.mismatch;
      EXPECT_EQ(result.rows[0].total_return, -1) << price;
      EXPECT_LE(result.rows[0].exposure, 0.2) << price;
    };
    expect_ruin(0.95, {.long_rule = "close > 0", .leverage = "20"}, {});
    expect_ruin(0.95, {.long_rule = "close > 0", .stop_loss = "5%", .leverage = "20", .reenter = true}, {});
    expect_ruin(1.98, {.short_rule = "close > 0", .slippage = "1%"}, {});
    expect_ruin(1.6, {.long_rule = "close > 9", .short_rule = "close < 9"}, {.fee = 0.25});
  }
}

TEST_P(SweepDefinitions, UnderflowIsNotRuinAndEquityCanComeBack) {
  constexpr int kLosses = 5000;
  std::vector<double> close;
  for (int i = 0; i < kLosses; ++i) close.insert(close.end(), {12, 6});
  Prices prices = bars_of(close, 1);
  const Metrics lost = run(prices, {.long_rule = "close > 10"});
  EXPECT_EQ(lost.trades, kLosses);
  EXPECT_EQ(lost.total_return, -1);

  // The same signals, with opens that halve equity on each early trade and double it on each late one.
  close.push_back(6);
  prices = bars_of(close, 1);
  for (int bar = 0; bar < std::ssize(close); ++bar)
    prices.open.push_back((bar % 2 == 1) == (bar <= kLosses) ? 12 : 6);
  EXPECT_NEAR(run(prices, {.long_rule = "close > 10"}).total_return, 0, 1e-9);
}

TEST_P(SweepDefinitions, RatiosUseDailyReturnsAndTheCalendar) {
  const Strategy hold{.long_rule = "close > 0"};
  const Metrics weekdays = run(bars_of({100, 110, 999, 99, 1, 108.9}, 12), hold);  // +10%, -10%, +10%
  EXPECT_NEAR(weekdays.sharpe, 0.1 / 3 / std::sqrt(0.04 / 3) * std::sqrt(252), 1e-10);
  EXPECT_NEAR(weekdays.sortino, 0.1 / 3 / std::sqrt(0.01 / 3) * std::sqrt(252), 1e-10);
  const Prices months = bars_of({100, 90}, 30 * 24);
  EXPECT_NEAR(run(months, hold).sharpe, -std::sqrt(12 / 2.0), 1e-10);
  const SweepResult told = sweep(months, hold, {}, {.device = device(), .periods_per_year = 50});
  EXPECT_NEAR(told.rows[0].sharpe, -5, 1e-10);
  EXPECT_EQ(told.setting.periods_per_year, 50);
}

TEST_P(SweepDefinitions, UndefinedRatiosAreNeverInfinite) {
  const Strategy hold{.long_rule = "close > 0"};
  EXPECT_TRUE(std::isnan(run(bars_of({1, 2, 3}), hold).sortino));
  EXPECT_TRUE(std::isnan(run(bars_of({3, 3, 3}), hold).sharpe));
  EXPECT_TRUE(std::isnan(run(bars_of({3}), hold).sharpe));
  const Metrics timeless = run({.close = {3, 2, 4, 1}}, hold);
  EXPECT_TRUE(std::isnan(timeless.sharpe) && std::isnan(timeless.sortino));
}

}  // namespace
}  // namespace headroom::test

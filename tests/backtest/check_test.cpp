#include "backtest/analysis/check.hpp"

#include <gmock/gmock.h>

#include "backtest/analysis/drift.hpp"
#include "backtest/analysis/ranking.hpp"
#include "backtest/fixtures.hpp"
#include "backtest/reference/windows.hpp"
#include "headroom/error.hpp"
#include "headroom/trace.hpp"

namespace headroom::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class SweepCheckTest : public testing::Test {
 protected:
  [[nodiscard]] SweepCheck check(const SweepResult& planted) const {
    std::vector<backtest::Row> rows;
    for (const Metrics& metrics : planted.rows) rows.push_back({rows.size(), metrics});
    return backtest::check_rows(backtest::Job(prices, strategy, grid, options), rows, options.gate, {});
  }

  Prices prices = ticking_prices(500, 1, 0.01);
  Strategy strategy = Strategy::named("hma-hma3");
  std::vector<Parameter> grid = {Parameter::parse("n=6:65")};
  SweepOptions options{.fee = 0.001, .check = Replay::kOff, .device = Device::cpu(), .threads = 1};
  SweepResult honest = sweep(prices, strategy, grid, options);
};

TEST_F(SweepCheckTest, PassesAnHonestResult) {
  EXPECT_EQ(honest.check.rows, 0);
  EXPECT_TRUE(check(honest).passed);
  options.check = Replay::kSample;
  EXPECT_GE(sweep(prices, strategy, grid, options).check.rows, 12);
  options.check = Replay::kFull;
  EXPECT_EQ(sweep(prices, strategy, grid, options).check.rows, 60);
}

TEST_F(SweepCheckTest, FindsASmallErrorOrANanInEachMetricOfTheBestRow) {
  for (const auto metric : {&Metrics::pnl_sum_pct, &Metrics::total_return, &Metrics::max_drawdown,
                            &Metrics::sharpe, &Metrics::sortino, &Metrics::win_rate, &Metrics::profit_factor,
                            &Metrics::exposure, &Metrics::open_pnl_pct}) {
    SweepResult planted = honest;
    double& value = planted.rows[planted.ranking.front()].*metric;
    value += 3e-8 * std::max(1.0, std::abs(value));
    EXPECT_FALSE(check(planted).passed);
    value = std::nan("");
    EXPECT_FALSE(check(planted).passed);
  }
}

TEST_F(SweepCheckTest, TheFullCheckNamesOneWrongTradeInAnyRow) {
  SweepResult planted = honest;
  planted.rows[31].trades += 1;
  const SweepCheck verdict = check(planted);
  EXPECT_FALSE(verdict.passed);
  EXPECT_THAT(verdict.mismatch, testing::AllOf(HasSubstr("trades is"), HasSubstr("n=37")));
}

TEST_F(SweepCheckTest, FindsAWrongRowInFp32Too) {
  options.precision = Precision::kFp32;
  SweepResult planted = sweep(prices, strategy, grid, options);
  EXPECT_TRUE(check(planted).passed);
  planted.rows[5].total_return += 1e-7;
  EXPECT_THAT(check(planted).mismatch, HasSubstr("total_return is"));
}

// The averages differ in their last digit, so somewhere in this range one is a tie and the other is not.
TEST(SweepCheck, KnowsATieThatRoundingDecides) {
  const Prices prices = ticking_prices(300, 4);
  const SweepResult result =
      sweep(prices, {.long_rule = "sma(7) * (1 + 1e-12 + k * 1e-16) > sma(7)"}, {Parameter::parse("k=-3:3")},
            {.check = Replay::kFull, .device = Device::cpu()});
  EXPECT_TRUE(result.check.passed) << result.check.mismatch;
  EXPECT_GT(result.check.borderline_rows, 0);
}

TEST(SweepCheck, PassesWhereAnIndicatorOfSmallWholeNumbersComesToZero) {
  Prices prices = ticking_prices(4000, 3);
  for (std::size_t bar = 0; bar < prices.volume.size(); ++bar)
    prices.volume[bar] = 0.1 * static_cast<double>(random_bits(5, bar) % 5);
  for (const char* rule :
       {"hma(volume, n) > 0", "hma3(volume, 4 * n) > volume", "volume < bb_lower(volume, n, 1)",
        "volume > bb_upper(volume, n, -2)", "hma(volume, n)@3h > 0", "rsi(2) < bb_lower(rsi(2), n, 2)"}) {
    const SweepResult result = sweep(prices, {.long_rule = rule}, {Parameter::parse("n=2:6")},
                                     {.check = Replay::kFull, .device = Device::cpu()});
    EXPECT_TRUE(result.check.passed) << rule << ": " << result.check.mismatch;
  }
  // One deviation below the mean of two values is the smaller one.
  EXPECT_EQ(sweep(prices, {.long_rule = "volume < bb_lower(volume, 2, 1)"}, {}).rows[0].exposure, 0);
}

// A stablecoin's daily returns are so small that their rounding shows in the ratios' eighth digit.
TEST(SweepCheck, PassesOnNearlyFlatPricesAndStillFindsAWrongRatio) {
  Prices prices = bars_of(std::vector<double>(3000));
  for (std::size_t bar = 0; bar < prices.close.size(); ++bar)
    prices.close[bar] = 1 + 1e-9 * random_normal(7, bar);
  const backtest::Job job(prices, {.long_rule = "close < sma(n)"}, {Parameter::parse("n=2:20")}, {});
  const SweepResult result = sweep(prices, {.long_rule = "close < sma(n)"}, job.grid().parameters(),
                                   {.check = Replay::kFull, .device = Device::cpu()});
  EXPECT_TRUE(result.check.passed) << result.check.mismatch;
  std::vector<backtest::Row> planted{{3, result.rows[3]}};
  planted[0].metrics.sharpe += 0.01;
  EXPECT_FALSE(backtest::check_rows(job, planted, {}, {}).passed);
}

TEST(SweepCheck, PassesACalmarRatioWhoseGrowthIsMostlyRounding) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    std::vector<double> close{100};
    while (close.size() < 900) close.push_back(close.back() + 1e-7 * random_normal(seed, close.size()));
    const SweepResult result = sweep(
        bars_of(close), {.long_rule = "sma(n) > sma(m)", .short_rule = "sma(n) < sma(m)"},
        {Parameter::parse("n=3,5,10,15"), Parameter::parse("m=20,40,60,90,150")}, {.check = Replay::kFull});
    EXPECT_TRUE(result.check.passed) << result.check.mismatch;
  }
}

TEST(SweepCheck, EarlyReplaysPassRightRowsAndFailAWrongOne) {
  const Prices prices = ticking_prices(3000, 1);
  const Strategy strategy{.long_rule = "close > sma(n)"};
  const std::vector params{Parameter::parse("n=2:41")};
  std::vector<backtest::Row> rows;
  const SweepResult result = sweep(prices, strategy, params, {.device = Device::cpu()});
  for (const Metrics& metrics : result.rows) rows.push_back({rows.size(), metrics});
  const backtest::Job job(prices, strategy, params, {});
  const backtest::EarlyReplays early(job, 2);
  EXPECT_TRUE(backtest::check_rows(job, rows, {}, {}, &early).passed);
  rows.back().metrics.total_return += 1e-6;
  EXPECT_FALSE(backtest::check_rows(job, rows, {}, {}, &early).passed);
}

template <backtest::Window kWindow>
void expect_as_defined(int length) {
  backtest::TwoBatches<kWindow> window(length);
  std::vector<double> values;
  for (int row = 0; row < 500; ++row) {
    const double level = row < 200 ? 1e6 : 3;
    values.push_back(row == 77 ? NAN : level + (row > 400 ? 0.1 : random_normal(length, row)));
    const double found = window.with(values.back());
    const double expected =
        row + 1 < length ? NAN : backtest::summed_afresh(kWindow, &values[row + 1 - length], length);
    EXPECT_THAT(found, testing::NanSensitiveDoubleNear(expected, 1e-13 * expected > 0 ? 1e-13 * expected : 0))
        << length << ' ' << row;
    window.close(values.back());
  }
}

TEST(SweepCheck, WindowsInBatchesAreThoseOfTheDefinition) {
  using enum backtest::Window;
  for (const int length : {2, 3, 20, 64}) {
    expect_as_defined<kMean>(length);
    expect_as_defined<kWeightedMean>(length);
    expect_as_defined<kVariance>(length);
    expect_as_defined<kHighest>(length);
    expect_as_defined<kLowest>(length);
  }
}

TEST(SweepCheck, ALongReplayCanBeStopped) {
  const Prices prices = ticking_prices(50'000, 1);
  const Strategy strategy{.long_rule = "close > sma(9)"};
  int reports = 0;
  const Progress stop_soon = [&](double /*share*/) { return ++reports < 10; };
  const std::vector<backtest::Row> one_row(1);
  EXPECT_THROW(
      backtest::check_rows(backtest::Job(prices, strategy, {}, {}), one_row, {}, {.progress = stop_soon}),
      Cancelled);
  reports = 0;
  EXPECT_THROW(trace(prices, strategy, {}, {.progress = stop_soon}), Cancelled);
}

TEST(SweepGate, PassesAMeanOfPricesWeightedByVolume) {
  Prices prices = ticking_prices(4000, 3);
  for (double& close : prices.close) close += 30'000;
  const SweepResult result = sweep(prices, {.long_rule = "close > sma(close * volume, 9) / sma(volume, 9)"},
                                   {}, {.precision = Precision::kFp32});
  EXPECT_TRUE(result.check.passed) << result.check.mismatch;
}

TEST(SweepGate, CountsMovedFillsTradesAndProfit) {
  const auto trade = [](std::size_t entry, std::size_t exit, double profit) {
    return Trade{
        .side = 1, .entry_bar = entry, .exit = Trade::Exit::kRule, .exit_bar = exit, .profit = profit};
  };
  const Drift drift = backtest::drift_between({.trades = {trade(1, 2, 0.01), trade(5, 6, 0.02)}},
                                              {.trades = {trade(1, 3, 0.0298)}})
                          .shares();
  EXPECT_EQ(drift.moved_fills, 0.75);
  EXPECT_EQ(drift.trade_count, 0.5);
  EXPECT_NEAR(drift.pnl_bps, 1, 1e-9);
}

TEST(SweepGate, FailsARunWhoseSignalsFp32CannotSee) {
  Prices prices = bars_of({1, 1, 1, 1});
  prices.volume = {1e9, 1e9 + 1, 1e9, 1e9};
  SweepOptions options{.precision = Precision::kFp32, .device = Device::cpu()};
  const auto check = [&] { return sweep(prices, {.long_rule = "volume > 1e9"}, {}, options).check; };
  EXPECT_THAT(check().mismatch, HasSubstr("FP32 moved 100% of the fills"));
  options.gate.moved_fills = 1;
  EXPECT_THAT(check().mismatch, HasSubstr("trade count by 100%"));
  options.gate.trade_count = 1;
  EXPECT_TRUE(check().passed);
}

TEST(SweepSample, TouchesEveryPartOfTheGrid) {
  const auto rows = backtest::sample_rows(12000);
  EXPECT_THAT(rows, testing::IsSupersetOf({0, 11999}));
  for (std::size_t first = 0; first < 12000; first += 1000) {
    EXPECT_THAT(rows, Contains(testing::AllOf(testing::Ge(first), testing::Lt(first + 1000))));
  }
  EXPECT_THAT(backtest::sample_rows(1), ElementsAre(0));
}

std::vector<std::size_t> order_of(std::span<const Metrics> rows, const SweepOptions& options) {
  backtest::Ranking ranking(options);
  ranking.offer(0, rows.first(3));
  ranking.offer(3, rows.subspan(3));
  std::vector<std::size_t> order;
  for (const backtest::Row& row : ranking.best()) order.push_back(row.row);
  return order;
}

TEST(SweepRanking, PutsTheBestFirstAndTheUndefinedLast) {
  const std::vector<Metrics> rows = {{.trades = 1, .max_drawdown = 0.3, .sharpe = std::nan("")},
                                     {.trades = 1, .max_drawdown = 0.1, .sharpe = -1},
                                     {.trades = 1, .max_drawdown = 0.2, .sharpe = 2},
                                     {.trades = 1, .max_drawdown = 0.1, .sharpe = 2}};
  EXPECT_THAT(order_of(rows, {.rank_by = "sharpe"}), ElementsAre(2, 3, 1, 0));
  EXPECT_THAT(order_of(rows, {.rank_by = "max_drawdown", .top = 2}), ElementsAre(1, 3));
}

TEST(SweepRanking, DoingNothingOrTooLittleNeverWins) {
  const std::vector<Metrics> rows = {{},
                                     {.trades = 9, .total_return = -0.2, .max_drawdown = 0.3},
                                     {.trades = 1, .total_return = 0.5, .max_drawdown = 0.2},
                                     {.total_return = -0.1, .max_drawdown = 0.1, .exposure = 1}};
  EXPECT_THAT(order_of(rows, {}), ElementsAre(2, 3, 1, 0));
  EXPECT_THAT(order_of(rows, {.rank_by = "max_drawdown", .top = 1}), ElementsAre(3));
  EXPECT_THAT(order_of(rows, {.top = 2, .min_trades = 2}), ElementsAre(1, 2));
}

}  // namespace
}  // namespace headroom::test

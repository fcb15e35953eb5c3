// The kernels against the reference, on sizes and capacities that cut time and the grid awkwardly.
#include <hwy/targets.h>

#include <algorithm>
#include <array>

#include "backtest/fixtures.hpp"
#include "backtest/market/bounds.hpp"
#include "backtest/market/generate.hpp"
#include "backtest/random_strategy.hpp"
#include "backtest/reference/naive.hpp"
#include "backtest/running.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/property.hpp"

namespace headroom::test {
namespace {

using backtest::Job;

std::vector<Parameter> awkward_grid() {
  return {Parameter::parse("n=1,2,3,6,17,64,257"), Parameter::parse("m=1,4,9,255,256,700")};
}

class SweepEquivalence : public OnEveryDevice {};
HEADROOM_ON_EVERY_DEVICE(SweepEquivalence);

TEST_P(SweepEquivalence, ABandThatIsNeverStoredTradesAsOneThatIs) {
  const Prices prices = ticking_prices(9001, 3);
  const auto rows_of = [&](const std::string& width, const std::vector<Parameter>& params) {
    const Strategy strategy{.long_rule = "close crosses_below bb_lower(n, " + width + ")",
                            .exit_long = "high >= max(sma(n), bb_upper(n, " + width + "))"};
    const SweepResult result = sweep(prices, strategy, params, {.check = Replay::kFull, .device = device()});
    EXPECT_TRUE(result.check.passed) << result.check.mismatch;
    return result.rows;
  };
  const Parameter lengths = Parameter::parse("n=2,3,20,300,9500");
  const std::vector<Metrics> shared = rows_of("k", {Parameter::parse("k=0.5:2:0.5"), lengths});
  const std::vector<Metrics> stored = rows_of("1", {lengths});
  for (std::size_t i = 0; i < stored.size(); ++i)
    EXPECT_EQ(shared[stored.size() + i].trades, stored[i].trades);
  EXPECT_GT(stored[2].trades, 10);
}

TEST_P(SweepEquivalence, EveryLengthOfSeriesMatches) {
  for (const int bars : {1, 2, 63, 64, 65, 255, 256, 257, 2048, 2049, 9001}) {
    const Prices prices = ticking_prices(bars, bars);
    const SweepResult result =
        sweep(prices, backtest::two_length_strategy(), awkward_grid(),
              {.fee = 0.0005, .check = Replay::kFull, .device = device(), .threads = 2});
    EXPECT_TRUE(result.check.passed) << bars << " bars: " << result.check.mismatch;
    EXPECT_EQ(result.check.rows, 42);
  }
}

TEST_P(SweepEquivalence, TilesBatchesAndPiecesChangeNothing) {
  const Prices prices = ticking_prices(7000, 5);
  for (const Fill fill : {Fill::kClose, Fill::kNextOpen}) {
    const Job job(prices, backtest::two_length_strategy(), awkward_grid(), {.fee = 0.0005, .fill = fill});
    const auto expected = reference(job);
    for (const std::size_t batch : {1, 5, 100}) {
      for (const int tasks : {1, 130, 10000}) {
        EXPECT_TRUE(same_rows(run_with(job, device(), short_tiles(batch, tasks)), expected))
            << batch << ", " << tasks;
      }
    }
  }
}

TEST_P(SweepEquivalence, APositionOutlastsQuietPiecesWhereverItsSignalFalls) {
  for (const int signal : {254, 255, 256, 2047, 2303}) {  // Around the end of a piece, and of a tile.
    Prices prices = ticking_prices(5000, 3, 0.0001);
    prices.close[10] = prices.close[4900] = 3;
    prices.close[signal] = 5;
    for (const Fill fill : {Fill::kClose, Fill::kNextOpen}) {
      const Job job(prices, {.long_rule = "close > 4.5", .short_rule = "close < 3.5"}, {}, {.fill = fill});
      const auto rows = run_with(job, device(), short_tiles(1, 100));
      EXPECT_EQ(rows[0].trades, 2);
      EXPECT_TRUE(same_rows(rows, reference(job))) << signal;
    }
  }
}

TEST_P(SweepEquivalence, DailyBarsMatchFromAnyStartAndThroughRuin) {
  for (const double volatility : {0.002, 0.2}) {
    const Prices prices = ticking_prices(2500, 21, volatility, 24);
    for (const std::size_t first : {0, 63, 64, 300, 2499}) {
      const Job job(prices, backtest::two_length_strategy(), awkward_grid(),
                    {.fee = 0.0005, .start = backtest::bar_text(first)});
      ASSERT_TRUE(job.market().is_daily);
      const auto expected = reference(job);
      for (const int tasks : {1, 10000})
        EXPECT_TRUE(same_rows(run_with(job, device(), short_tiles(100, tasks)), expected)) << first;
    }
  }
}

TEST_P(SweepEquivalence, TheBestValueFoundOnTheDeviceIsTheWinners) {
  const Prices prices = ticking_prices(900, 22, 0.01, 24);
  Strategy staked = backtest::two_length_strategy();
  staked.size = "0.5";
  for (const Strategy& strategy : {backtest::two_length_strategy(), staked}) {
    for (const std::string_view metric : Metrics::kNames) {
      for (const int min_trades : {0, 30, 1000}) {
        SweepOptions options{.fee = 0.0005, .device = device()};
        options.rank_by = metric;
        options.min_trades = min_trades;
        const Job job(prices, strategy, awkward_grid(), options);
        const Execution execution = plan_sweep(job, options);
        backtest::Collector rows(job.grid(), options);
        run_grid(job, make_kernels(job.feed(), execution), execution, rows);
        const double best = best_value(job, execution, backtest::Ranking(options).merit());
        EXPECT_EQ(std::isnan(best), min_trades == 1000) << metric;
        EXPECT_THAT(best, testing::NanSensitiveDoubleEq(rows.best_value())) << metric;
      }
    }
  }
}

TEST_P(SweepEquivalence, AWindowMayBeLongerThanATile) {
  const Prices prices = ticking_prices(12000, 6);
  const Job job(prices, {.long_rule = "hma(n) > wma(hma3(50), n)"}, {Parameter::parse("n=2047,2049,5000")},
                {});
  const auto expected = reference(job);
  EXPECT_GT(expected.back().trades, 0);
  EXPECT_TRUE(same_rows(run_with(job, device(), short_tiles(100, 1)), expected));
}

TEST_P(SweepEquivalence, RandomStrategiesMatchOnCalmAndRuinousMarkets) {
  expect_property([] {
    const auto [strategy, grid] = random_strategy();
    Prices prices = ticking_prices(draw(1, 4500), draw(0, 1000), *rc::gen::element(0.0003, 0.01, 0.06),
                                   *rc::gen::element(1, 2, 3, 24));
    const Job job(
        prices, strategy, grid,
        {.fee = *rc::gen::element(0.0, 0.0005, 0.1),
         .fill = *rc::gen::element(Fill::kClose, Fill::kNextOpen),
         .rounding = *rc::gen::element(Rounding::kFloor, Rounding::kNearest),
         .precision = draw(0, 3) == 0 ? Precision::kFp32 : Precision::kFp64,
         .start = backtest::bar_text(draw(0, 1) * draw(0, static_cast<int>(prices.close.size()) - 1))});
    require_as_the_reference(job, run_with(job, device(), short_tiles(draw(1, 6), draw(1, 40))));
  });
}

TEST_P(SweepEquivalence, EveryIndicatorMatchesOnEveryTimeframeAcrossTiles) {
  Prices prices = ticking_prices(9000, 11, 0.004);
  for (std::size_t bar = 0; bar < prices.time.size(); ++bar)
    prices.time[bar] += bar / 97 * 5 * kHour;  // Gaps
  for (const std::string& indicator : kIndicatorsOfN) {
    for (const std::string frame : {"", "@2h", "@2h.closed", "@1d"}) {
      const std::string value = indicator + frame;
      const Job job(prices, {.long_rule = value + " > (" + value + ")[2]"}, {Parameter::parse("n=1,2,7,65")},
                    {.fee = 0.0005});
      const auto expected = reference(job);
      EXPECT_GT(expected.back().trades, 0) << value;
      EXPECT_TRUE(same_rows(run_with(job, device(), short_tiles(100, 1)), expected)) << value;
    }
  }
}

TEST_P(SweepEquivalence, SmoothingsAndLagsMayOutlastATileOfCandles) {
  const Prices prices = ticking_prices(21000, 12, 0.004);
  const Job job(prices,
                {.long_rule = "ema(n)@2h crosses_above close[n]@2h", .exit_long = "close < sma(n)@3h.closed"},
                {Parameter::parse("n=255,256,257,2500")}, {});
  const auto expected = reference(job);
  EXPECT_GT(expected.back().trades, 0);
  EXPECT_TRUE(same_rows(run_with(job, device(), short_tiles(100, 50)), expected));
}

TEST_P(SweepEquivalence, ADifferenceThatCancelsMatches) {
  const Prices prices = ticking_prices(3000, 14, 0.004);
  const Job job(prices, {.long_rule = "sma(n) - sma(40) > ema(n) - close"}, {Parameter::parse("n=1,2,39,40")},
                {});
  const auto expected = reference(job);
  EXPECT_GT(expected.front().trades, 0);
  EXPECT_TRUE(same_rows(run_with(job, device(), short_tiles(100, 50)), expected));
}

TEST_P(SweepEquivalence, StopsMatchWhateverColumnsThePricesHave) {
  const Strategy strategy{.long_rule = "close > sma(40)",
                          .short_rule = "close < sma(40)",
                          .stop_loss = "0,0.1%,1%",
                          .take_profit = "0,0.25%,2%",
                          .trailing_stop = "0,0.2%,1.5%",
                          .slippage = "0,0.02%"};
  Prices prices = ticking_prices(5000, 13, 0.002);
  for (const auto column : {&Prices::volume, &Prices::open, &Prices::high, &Prices::low}) {
    (prices.*column).clear();
    for (const Fill fill : {Fill::kClose, Fill::kAuto}) {
      const Job job(prices, strategy, {}, {.fee = 0.0002, .fill = fill});
      EXPECT_TRUE(same_rows(run_with(job, device(), short_tiles(20, 100)), reference(job)));
    }
  }
}

TEST_P(SweepEquivalence, AnAccountMayStartAnywhereInAWordAPieceOrATile) {
  const Prices prices = ticking_prices(5000, 15, 0.002);
  for (const std::size_t first : {1, 63, 64, 256, 257, 2047, 2048, 4100, 4999}) {
    for (const Strategy& strategy : {backtest::two_length_strategy(),
                                     Strategy{.long_rule = "not sma(n) > ema(m)", .max_bars = "5,300"}}) {
      for (const Fill fill : {Fill::kClose, Fill::kNextOpen}) {
        const Job job(prices, strategy, {Parameter::parse("n=3,90"), Parameter::parse("m=20")},
                      {.fee = 0.0002, .fill = fill, .start = backtest::bar_text(first)});
        EXPECT_TRUE(same_rows(run_with(job, device(), short_tiles(20, 100)), reference(job))) << first;
      }
    }
  }
}

TEST_P(SweepEquivalence, Fp32PassesItsGateOnTheClassicSweep) {
  const SweepResult result =
      sweep(backtest::random_walk(30000, 42), Strategy::named("hma-hma3"),
            {backtest::spread_lengths("n", 6, 200, 40)}, {.precision = Precision::kFp32, .device = device()});
  EXPECT_TRUE(result.check.passed) << result.check.mismatch;
  EXPECT_TRUE(result.check.drift.has_value());
}

TEST(SweepCausality, ChangingLaterBarsNeverChangesAnEarlierPosition) {
  expect_property([] {
    const auto [strategy, grid] = random_strategy();
    const int bars = draw(2, 2600);
    const int kept = draw(1, bars - 1);
    const Prices prices = ticking_prices(bars, draw(0, 1000), 0.01);
    Prices changed = ticking_prices(draw(kept, 2600), draw(1001, 2000), 0.05);
    for (const auto column : {&Prices::open, &Prices::high, &Prices::low, &Prices::close, &Prices::volume})
      std::copy_n((prices.*column).begin(), kept, (changed.*column).begin());
    for (std::size_t bar = kept; bar < changed.time.size(); ++bar) changed.time[bar] += 7 * kHour;
    const SweepOptions options{.fill = *rc::gen::element(Fill::kClose, Fill::kNextOpen),
                               .tz = "America/New_York"};
    const auto early_positions = [&](const Prices& series) {
      const Job job(series, strategy, grid, options);
      const std::size_t row = job.grid().size() - 1;
      std::array sides{
          backtest::naive_ledger(job, row).sides,
          backtest::reference_trades(job, backtest::kernel_signals(job, row), {{0, job.values(row)}}).sides};
      for (auto& each : sides) each.resize(kept);
      return sides;
    };
    RC_ASSERT(early_positions(prices) == early_positions(changed));
  });
}

TEST_P(SweepEquivalence, ProgressRisesToOneAndCanCancel) {
  const Prices prices = backtest::random_walk(20000, 1);
  std::vector<double> shares;
  SweepOptions options{.device = device(), .progress = [&](double share) {
                         shares.push_back(share);
                         return true;
                       }};
  sweep(prices, backtest::two_length_strategy(), awkward_grid(), options);
  EXPECT_TRUE(std::ranges::is_sorted(shares));
  EXPECT_EQ(shares.back(), 1);
  for (const double limit : {0.0, 0.8}) {  // In the engine, and in the check.
    options.progress = [&](double share) { return share < limit; };
    EXPECT_THROW(sweep(prices, backtest::two_length_strategy(), awkward_grid(), options), Cancelled);
  }
}

TEST(SweepThreads, TheirNumberChangesNoDigit) {
  const Prices prices = ticking_prices(9000, 9);
  for (const char* second : {"m=20", "m=20:30"}) {  // Threads with batches of their own, and sharing one.
    const auto with = [&](int threads) {
      return sweep(prices, backtest::two_length_strategy(),
                   {Parameter::parse("n=6:40"), Parameter::parse(second)},
                   {.fee = 0.0005, .check = Replay::kFull, .device = Device::cpu(), .threads = threads});
    };
    const SweepResult one = with(1);
    const SweepResult three = with(3);
    EXPECT_TRUE(three.check.passed) << three.check.mismatch;
    EXPECT_TRUE(std::ranges::equal(one.rows, three.rows, {}, &Metrics::values, &Metrics::values));
  }
}

TEST(SweepThreads, CancellingStopsThoseWithBatchesOfTheirOwn) {
  const SweepOptions options{
      .check = Replay::kOff, .device = Device::cpu(), .threads = 3, .progress = [](double share) {
        return share == 1;
      }};
  EXPECT_THROW(
      sweep(ticking_prices(9000, 9), Strategy::named("hma-hma3"), {Parameter::parse("n=6:99")}, options),
      Cancelled);
}

TEST(SweepVectors, EveryInstructionSetMatches) {
  const Prices prices = ticking_prices(5000, 7);
  const Strategy strategy{.long_rule = "hma3(n) > ema(m)@2h",
                          .short_rule = "rsi(n) > 50 or alma(n) - lowest(m) > stdev(n) / atr(3)",
                          .slippage = "0.01%"};
  const Job job(prices, strategy, awkward_grid(), {.fee = 0.0005});
  const auto expected = reference(job);
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_TRUE(same_rows(run_with(job, Device::cpu(), short_tiles(100, 1)), expected))
        << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(SweepDevices, AWideGridGivesTheSameTradesOnBoth) {
  HEADROOM_NEEDS_GPU();
  const Prices prices = ticking_prices(20000, 8);
  const auto on = [&](Device device) {
    return sweep(prices, backtest::two_length_strategy(),
                 {Parameter::parse("n=2:531"), Parameter::parse("m=2:522")},
                 {.fee = 0.00045, .check = Replay::kOff, .device = device})
        .rows;
  };
  EXPECT_TRUE(same_rows(on(Device::gpu()), on(Device::cpu())));
}

}  // namespace
}  // namespace headroom::test

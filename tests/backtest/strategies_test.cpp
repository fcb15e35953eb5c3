// Columns, other series, stakes and baskets: the kernels against the reference, and both against look-ahead.
#include "backtest/fixtures.hpp"
#include "backtest/market/bounds.hpp"
#include "backtest/random_strategy.hpp"
#include "backtest/reference/ledger.hpp"
#include "backtest/running.hpp"
#include "backtest/signals/logarithm.hpp"
#include "headroom/basket.hpp"
#include "support/machine.hpp"
#include "support/property.hpp"

namespace headroom::test {
namespace {

constexpr std::array kPriceColumns{&Prices::open, &Prices::high, &Prices::low, &Prices::close,
                                   &Prices::volume};

/// With a model's signal that has gaps, and a funding rate every eighth bar.
Prices signalled_prices(int bars, int seed, double volatility) {
  Prices prices = ticking_prices(bars, seed, volatility);
  prices.columns = {{"signal"}, {"rate"}};
  for (int bar = 0; bar < bars; ++bar) {
    const bool is_missing = bar < 5 || random_bits(seed + 5, bar) % 40 == 0;
    prices.columns[0].values.push_back(is_missing ? NAN : random_normal(seed + 6, bar));
    prices.columns[1].values.push_back(bar % 8 == 0 ? 0.002 * random_normal(seed + 7, bar) : NAN);
  }
  return prices;
}

/// On a coarser, a finer or a shifted clock, and with its length in nanoseconds.
std::pair<Prices, std::int64_t> random_other(int hours) {
  const std::int64_t length = *rc::gen::element(kHour / 2, kHour, 4 * kHour, 24 * kHour);
  Prices other = ticking_prices(static_cast<int>(hours * kHour / length) + 3, draw(0, 99), 0.01);
  const std::int64_t first = kMonday - length + draw(0, 3) * length / 4;
  for (std::int64_t bar = 0; bar < std::ssize(other.time); ++bar) other.time[bar] = first + bar * length;
  return {other, length};
}

std::string random_new_condition() {
  const std::string frame = one_of({"", "", "@4h", "@4h.closed"});
  const std::string relation = one_of({" > ", " < ", " >= "});
  return one_of({"signal" + frame + relation + "0.3", "ema(signal, n)" + frame + relation + "0",
                 "macd(signal, 3, m, 2)" + frame + relation + "0",
                 "spy.close" + relation + "sma(spy.close, n)" + frame,
                 "roc(spy.high, m)" + relation + "roc(m)", "time" + relation + "10:00",
                 "weekday + day / month" + relation + "9", "close" + relation + "sar(0.02, n / 10)" + frame,
                 "close" + relation + "supertrend(n, 2)" + frame, "close" + relation + "vwap" + frame,
                 "obv" + frame + relation + "obv[n]", "log(close / open)" + frame + relation + "0",
                 "if(signal > 0, stoch(n), mfi(m))" + frame + relation + "50",
                 "adx(n)" + frame + relation + "plus_di(m)", "cci(9)" + frame + relation + "zscore(n)",
                 "correl(signal, m + 3)" + frame + relation + "0.1",
                 "linreg_slope(vwma(3), n)" + frame + relation + "0", random_condition(0)});
}

std::pair<Strategy, std::vector<Parameter>> random_staked_strategy() {
  Strategy strategy = random_strategy().first;
  for (std::string* rule : {&strategy.long_rule, &strategy.short_rule, &strategy.exit_long}) {
    if (!rule->empty() && draw(0, 3) > 0) *rule = random_new_condition();
  }
  for (std::string* stop : {&strategy.stop_loss, &strategy.take_profit, &strategy.trailing_stop}) {
    if (draw(0, 2) == 0)
      *stop = one_of({"0.001 + 2 * atr(n)", "close / 100", "max(close - lowest(low, m), 0.003)"});
  }
  strategy.size = one_of({"", "", "0,50%", "abs(signal)", "1% * close / (atr(m) + 0.001)"});
  if (strategy.size.empty() && !strategy.stop_loss.empty()) strategy.risk = one_of({"", "1%", "0.1%,20%"});
  if (!strategy.risk.empty() && strategy.stop_loss.starts_with("0,")) strategy.stop_loss = "1%,3%";
  strategy.leverage = one_of({"", "", "3", "0.5,40"});
  strategy.fee = one_of({"", "", "-0.01%,0.1%"});
  strategy.funding = one_of({"", "rate"});
  strategy.flat_at = one_of({"", "", "15:00", "15:55", "00:30"});
  strategy.reenter = draw(0, 2) == 0;
  return with_grid(strategy);
}

std::pair<Strategy, std::vector<Parameter>> random_rotation() {
  return with_grid(
      {.long_rule = draw(0, 1) == 0 ? "" : random_new_condition(),
       .slippage = one_of({"", "0.1%"}),
       .fee = one_of({"", "-0.01%,2%"}),
       .score = one_of({"roc(n)", "signal", "close / sma(m)@4h", "weekday", "-stdev(n) / close", "1"}),
       .hold = one_of({"1", "1:3", "9"}),
       .rebalance = one_of({"", "1", "7", "4h", "1d", "1w"})});
}

/// Each has holidays, and is listed and delisted when it likes.
std::vector<SymbolPrices> random_symbols(int bars, double volatility) {
  std::vector<SymbolPrices> symbols(draw(1, 5));
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    Prices prices = signalled_prices(bars, draw(0, 999), volatility);
    const int first = draw(0, 1) * draw(0, bars / 3);
    const int end = bars - draw(0, 1) * draw(0, bars / 3);
    const auto keep = [&](auto& column) {
      int bar = -1;
      std::erase_if(column, [&](auto /*value*/) {
        ++bar;
        return bar < first || bar >= end || random_bits(i, bar / 3) % 12 == 0;
      });
    };
    keep(prices.time);
    for (const auto column : kPriceColumns) keep(prices.*column);
    for (NamedColumn& column : prices.columns) keep(column.values);
    symbols[i] = {std::string(1, static_cast<char>('A' + i)), std::move(prices)};
  }
  return symbols;
}

SweepOptions random_options(int bars) {
  return {.fee = *rc::gen::element(0.0, 0.0005, -0.0001),
          .fill = *rc::gen::element(Fill::kClose, Fill::kNextOpen),
          .tz = one_of({"", "America/New_York"}),
          .session_start = one_of({"00:00", "17:00"}),
          .check = Replay::kFull,
          .threads = 1,
          .start = backtest::bar_text(draw(0, 1) * draw(0, bars - 1))};
}

void log_terms(const Strategy& strategy) {
  for (const auto& [name, field] : backtest::kStrategyFields) {
    if (!(strategy.*field).empty()) RC_LOG() << name << ": " << strategy.*field << '\n';
  }
}

/// Scales every bar that opens at `from` or later, and turns the signs of its further columns.
void change_from(std::int64_t from, Prices& prices) {
  for (std::size_t bar = 0; bar < prices.time.size(); ++bar) {
    if (prices.time[bar] < from) continue;
    for (const auto column : kPriceColumns) (prices.*column)[bar] *= 1.5 + random_uniform(1, bar);
    for (NamedColumn& column : prices.columns) column.values[bar] *= -2;
  }
}

class SweepStrategies : public OnEveryDevice {};
HEADROOM_ON_EVERY_DEVICE(SweepStrategies);

TEST_P(SweepStrategies, RandomStakesMatchOnCalmAndRuinousMarkets) {
  expect_property([&] {
    const auto [strategy, grid] = random_staked_strategy();
    const int bars = draw(50, 4500);
    Prices prices = signalled_prices(bars, draw(0, 1000), *rc::gen::element(0.0003, 0.01, 0.06));
    add_series(prices, "spy", random_other(bars).first);
    const backtest::Job job(prices, strategy, grid, random_options(bars));
    RC_PRE(job.grid().size() <= 32);
    log_terms(strategy);
    require_as_the_reference(job, run_with(job, device(), short_tiles(draw(1, 6), draw(1, 40))));
  });
}

TEST_P(SweepStrategies, StopsMatchInPiecesOfTime) {
  expect_property([&] {
    const auto [strategy, grid] = draw(0, 1) == 0 ? random_strategy() : random_staked_strategy();
    const int bars = draw(4000, 12'000);
    Prices prices = signalled_prices(bars, draw(0, 1000), *rc::gen::element(0.0003, 0.01, 0.06));
    add_series(prices, "spy", random_other(bars).first);
    const backtest::Job job(prices, strategy, grid, random_options(bars));
    RC_PRE(job.grid().size() <= 16);
    log_terms(strategy);
    backtest::Capacity capacity = short_tiles(16, 1);
    capacity.least_runs = 8 * draw(2, 5);
    capacity.stop_tasks = 1000;
    require_as_the_reference(job, run_with(job, device(), capacity));
  });
}

TEST(SweepLogarithm, IsWithinThreeUnitsInTheLastPlace) {
  for (int i = 0; i < 100'000; ++i) {
    const double x = std::exp(random_normal(1, i) * std::pow(10, 2 - i % 12));
    ASSERT_NEAR(backtest::logarithm(x), std::log(x), 3 * DBL_EPSILON * std::abs(std::log(x))) << x;
  }
  EXPECT_TRUE(std::isnan(backtest::logarithm(0)));
}

TEST_P(SweepStrategies, RandomBasketsMatch) {
  expect_property([&] {
    const auto [strategy, grid] = draw(0, 1) == 0 ? random_rotation() : random_staked_strategy();
    const int bars = draw(0, 9) == 0 ? 6500 : draw(90, 900);
    Prices basket = basket_of(random_symbols(bars, *rc::gen::element(0.0003, 0.01, 0.06)));
    add_series(basket, "spy", random_other(bars).first);
    const auto length = static_cast<int>(basket.time.size());
    SweepOptions options = random_options(length / 2);
    options.end = backtest::bar_text(length - draw(0, 1) * draw(0, length / 3));
    RC_PRE(backtest::Job(basket, strategy, grid, options).grid().size() <= 24);
    log_terms(strategy);
    options.device = device();
    options.threads = draw(1, 2);
    const SweepResult result = sweep(basket, strategy, grid, options);
    if (!result.check.passed) RC_FAIL(result.check.mismatch);
  });
}

TEST(SweepCausality, NoColumnSeriesStakeOrBasketSeesLaterPrices) {
  expect_property([] {
    const int kind = draw(0, 2);
    const auto [strategy, grid] = kind == 0 ? random_rotation() : random_staked_strategy();
    const int bars = draw(90, 900);
    const std::int64_t moment = kMonday + draw(1, bars - 1) * kHour;
    std::vector<SymbolPrices> symbols = random_symbols(bars, 0.01);
    auto [other, length] = random_other(bars);
    const SweepOptions options = random_options(1);
    const auto early_equity = [&, &strategy = strategy, &grid = grid](const Prices& seen) {
      Prices prices = kind == 2 ? symbols[0].prices : basket_of(symbols);
      add_series(prices, "spy", seen);
      const backtest::Job job(prices, strategy, grid, options);
      const std::size_t row = job.grid().size() - 1;
      const auto on_kernels = [&](const backtest::Job& symbol, const std::vector<double>& /*values*/) {
        return backtest::kernel_signals(symbol, row);
      };
      std::array curves{backtest::naive_ledger(job, row).equity.values(),
                        backtest::reference_ledger(job, {{0, job.values(row)}}, on_kernels).equity.values()};
      for (auto& curve : curves)
        curve.resize(std::ranges::lower_bound(prices.time, moment) - prices.time.begin());
      return curves;
    };
    log_terms(strategy);
    const auto before = early_equity(other);
    for (SymbolPrices& symbol : symbols) change_from(moment, symbol.prices);
    change_from(moment - length + 1, other);  // Each bar that has not ended by then.
    RC_ASSERT(before == early_equity(other));
  });
}

}  // namespace
}  // namespace headroom::test

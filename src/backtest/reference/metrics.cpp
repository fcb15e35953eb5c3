#include "backtest/reference/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "backtest/reference/series.hpp"

namespace headroom::backtest {
namespace {

double sum_of(const std::vector<double>& values, auto term) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < values.size(); ++i) sum += term(values[i]);  // NOLINT(modernize-loop-convert)
  return sum;
}

double mean_of(const std::vector<double>& returns) {
  return sum_of(returns, [](double r) { return r; }) / static_cast<double>(returns.size());
}

void add_daily_ratios(Metrics& metrics, const Market& market, const std::vector<double>& returns) {
  const double mean = mean_of(returns);
  const auto [deviation, downside] = deviations_of(returns);
  const double yearly = std::sqrt(market.periods_per_year);
  metrics.sharpe = deviation > kLeastDeviation ? mean / deviation * yearly : kNoValue;
  metrics.sortino = downside > kLeastDeviation ? mean / downside * yearly : kNoValue;
}

}  // namespace

std::vector<double> daily_returns(const Market& market, const Ledger& ledger) {
  std::vector<double> returns;
  std::size_t first = 0;
  for (const std::size_t last_bar : day_ends_of(market)) {
    // A ledger may start late, and end in ruin.
    const auto end = std::clamp<std::ptrdiff_t>(static_cast<int>(last_bar) + 1 - ledger.first_bar, 0,
                                                std::ssize(ledger.sides));
    returns.push_back(ledger.equity.growth(std::exchange(first, end), end) - 1);
    if (end == std::ssize(ledger.sides)) break;
  }
  return returns;
}

Deviations deviations_of(const std::vector<double>& returns) {
  const auto days = static_cast<double>(returns.size());
  const double mean = mean_of(returns);
  return {std::sqrt(sum_of(returns, [&](double r) { return (r - mean) * (r - mean); }) / (days - 1)),
          std::sqrt(sum_of(returns, [](double r) { return std::min(r, 0.0) * r; }) / days)};
}

Metrics reference_metrics(const Market& market, const Ledger& ledger, const std::vector<double>& returns) {
  std::vector<double> profits;
  for (const Trade& trade : ledger.trades) {
    if (trade.exit != Trade::Exit::kOpen) profits.push_back(trade.profit);
  }
  const double wins = sum_of(profits, [](double profit) { return profit > kTieBand ? 1 : 0; });
  const double gains = sum_of(profits, [](double profit) { return std::max(profit, 0.0); });
  const double losses = sum_of(profits, [](double profit) { return std::max(-profit, 0.0); });
  const double log_growth = ledger.equity.log_growth(ledger.equity.size());
  Metrics metrics{
      .trades = std::ssize(profits),
      .pnl_sum_pct = 100 * sum_of(profits, [](double profit) { return profit; }),
      .total_return = std::exp(log_growth) - 1,
      .max_drawdown = ledger.equity.max_drawdown(),
      .win_rate = profits.empty() ? kNoValue : wins / static_cast<double>(profits.size()),
      .profit_factor = losses > kTieBand * static_cast<double>(profits.size()) ? gains / losses : kNoValue,
      .exposure = ledger.exposure,
      .open_pnl_pct = 100 * ledger.open_profit};
  const auto days = static_cast<double>(day_count(market));
  metrics.cagr = std::exp(log_growth * market.periods_per_year / days) - 1;
  metrics.calmar = metrics.max_drawdown > kLeastDeviation ? metrics.cagr / metrics.max_drawdown : kNoValue;
  add_daily_ratios(metrics, market, returns);
  return metrics;
}

Trace trace_of(const Job& job, Ledger ledger) {
  const Market& market = job.market();
  Trace trace{.first_bar = static_cast<std::size_t>(ledger.first_bar),
              .metrics = reference_metrics(market, ledger),
              .is_sized = job.terms().sets_sizes()};
  trace.equity = std::move(ledger.equity).values();
  trace.equity.resize(market.bars - ledger.first_bar);
  trace.position = std::move(ledger.sides);
  trace.position.resize(trace.equity.size());
  trace.trades = std::move(ledger.trades);
  return trace;
}

}  // namespace headroom::backtest

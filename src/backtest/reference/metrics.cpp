#include "backtest/reference/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "backtest/reference/series.hpp"

namespace headroom::backtest {
namespace {

double max_drawdown(const std::vector<double>& log_equity) {
  double peak = 0;
  double deepest = 0;
  for (const double mark : log_equity) {
    peak = std::max(peak, mark);
    deepest = std::min(deepest, mark - peak);
  }
  return 1 - std::exp(deepest);
}

double sum_of(const auto& values, auto term) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [&](double sum, auto x) { return sum + term(x); });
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
  double day_start = 0;
  int bar = ledger.first_bar;
  for (const double& mark : ledger.log_equity) {
    if (&mark == &ledger.log_equity.back() || ends_a_day(market, bar))
      returns.push_back(std::exp(mark - std::exchange(day_start, mark)) - 1);
    ++bar;
  }
  return returns;
}

Deviations deviations_of(const std::vector<double>& returns) {
  const auto days = static_cast<double>(returns.size());
  const double mean = mean_of(returns);
  return {std::sqrt(sum_of(returns, [&](double r) { return (r - mean) * (r - mean); }) / (days - 1)),
          std::sqrt(sum_of(returns, [](double r) { return r < 0 ? r * r : 0; }) / days)};
}

Metrics reference_metrics(const Market& market, const Ledger& ledger, const std::vector<double>& returns) {
  std::vector<double> profits;
  for (const Trade& trade : ledger.trades) {
    if (trade.exit != Trade::Exit::kOpen) profits.push_back(trade.profit);
  }
  const double wins = sum_of(profits, [](double profit) { return profit > kTieBand ? 1 : 0; });
  const double gains = sum_of(profits, [](double profit) { return std::max(profit, 0.0); });
  const double losses = sum_of(profits, [](double profit) { return std::max(-profit, 0.0); });
  Metrics metrics{
      .trades = std::ssize(profits),
      .pnl_sum_pct = 100 * sum_of(profits, [](double profit) { return profit; }),
      .total_return = std::exp(ledger.log_equity.back()) - 1,
      .max_drawdown = max_drawdown(ledger.log_equity),
      .win_rate = profits.empty() ? kNoValue : wins / static_cast<double>(profits.size()),
      .profit_factor = losses > kTieBand * static_cast<double>(profits.size()) ? gains / losses : kNoValue,
      .exposure = ledger.exposure,
      .open_pnl_pct = 100 * ledger.open_profit};
  const std::size_t days = day_ends_of(market).size();
  metrics.cagr = std::exp(ledger.log_equity.back() * market.periods_per_year / static_cast<double>(days)) - 1;
  metrics.calmar = metrics.max_drawdown > kLeastDeviation ? metrics.cagr / metrics.max_drawdown : kNoValue;
  add_daily_ratios(metrics, market, returns);
  return metrics;
}

Trace trace_of(const Job& job, Ledger ledger) {
  const Market& market = job.market();
  Trace trace{.first_bar = static_cast<std::size_t>(ledger.first_bar),
              .metrics = reference_metrics(market, ledger),
              .is_sized = job.terms().sets_sizes()};
  trace.equity = std::move(ledger.log_equity);
  for (double& mark : trace.equity) mark = std::exp(mark);
  trace.equity.resize(market.bars - ledger.first_bar);
  trace.position = std::move(ledger.sides);
  trace.position.resize(trace.equity.size());
  trace.trades = std::move(ledger.trades);
  return trace;
}

}  // namespace headroom::backtest

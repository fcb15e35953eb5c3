#include "backtest/reference/ledger.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "backtest/basket/basket.hpp"
#include "backtest/reference/metrics.hpp"
#include "backtest/reference/rotation.hpp"
#include "backtest/reference/signals.hpp"

namespace headroom::backtest {
namespace {

/// The same legs, on a symbol's own bars.
std::vector<Leg> legs_of(const Member& member, std::vector<Leg> legs) {
  for (Leg& leg : legs) leg.first_bar = member.bars_before(static_cast<int>(leg.first_bar));
  return legs;
}

BarSignals joined_signals(const Job& symbol, const std::vector<Leg>& legs, const SignalSource& signals) {
  return by_legs(legs, [&](const auto& values) { return signals(symbol, values); });
}

/// Equity moves at the end of each day, by the mean return of the symbols that are listed then.
Ledger pooled_ledger(const Job& job, const std::vector<Leg>& legs, const SignalSource& signals) {
  const Market& market = job.market();
  Ledger pooled{.first_bar = market.first_bar,
                .sides = std::vector<std::int8_t>(market.bars - market.first_bar)};
  std::vector<double> sums(job.basket()->day_count());
  std::vector<double> listed(sums.size());
  double bars = 0;
  for (const Member& member : job.basket()->members()) {
    const std::vector<Leg> own_legs = legs_of(member, legs);
    const Ledger own = naming(member.symbol, [&] {
      return reference_trades(*member.job, joined_signals(*member.job, own_legs, signals), own_legs);
    });
    std::vector<double> returns = daily_returns(member.job->market(), own);
    for (double& value : returns) value = std::max(value, kLeastPooledGrowth - 1);
    if (std::isinf(own.equity.log_growth(own.equity.size()))) returns.back() = -1;
    for (std::size_t day = 0; day < returns.size(); ++day) sums[member.days[day]] += returns[day];
    for (int day = member.first_day; day <= member.last_day; ++day) ++listed[day];
    for (std::size_t i = 0; i < own.sides.size(); ++i) {
      if (own.sides[i] == 0) continue;
      pooled.sides[member.places[own.first_bar + i] - market.first_bar] = 1;
      ++pooled.exposure;
    }
    for (Trade trade : own.trades) {
      trade.entry_bar = member.places[trade.entry_bar];
      trade.exit_bar = member.places[trade.exit_bar];
      trade.symbol = member.index;
      pooled.trades.push_back(trade);
    }
    bars += member.job->market().bars - own.first_bar;
    pooled.open_profit += own.open_profit;
  }
  pooled.exposure /= bars;
  std::ranges::stable_sort(pooled.trades, {}, &Trade::entry_bar);
  for (int bar = market.first_bar, day = 0; bar < market.bars && pooled.equity.has_stake(); ++bar) {
    if (ends_a_day(market, bar)) {
      pooled.equity.compound(1 + sums[day] / listed[day]);
      ++day;
    }
    pooled.equity.mark();
  }
  pooled.sides.resize(pooled.equity.size());
  return pooled;
}

/// Each symbol's score on its own bars, and NaN where it may not be held.
std::vector<std::vector<double>> scores_of(const Job& job, const std::vector<Leg>& legs,
                                           const SignalSource& signals) {
  std::vector<std::vector<double>> scores;
  for (const Member& member : job.basket()->members()) {
    const Job& symbol = *member.job;
    scores.push_back(by_legs(legs_of(member, legs), [&](const auto& values) {
      std::vector<double> own = reference_gauge(symbol, values, *symbol.terms().gauges()[kScoreGauge]);
      const BarSignals allowed = signals(symbol, values);
      for (std::size_t bar = 0; bar < own.size(); ++bar) {
        if ((allowed[bar] & kGoLong) == 0 || std::isinf(own[bar])) own[bar] = NAN;
      }
      return own;
    }));
  }
  return scores;
}

}  // namespace

Ledger reference_ledger(const Job& job, const std::vector<Leg>& legs, const SignalSource& signals) {
  if (job.basket() == nullptr) return reference_trades(job, joined_signals(job, legs, signals), legs);
  if (job.basket()->rotates()) return rotation_ledger(job, legs, scores_of(job, legs, signals));
  return pooled_ledger(job, legs, signals);
}

Ledger replay_ledger(const Job& job, const std::vector<Leg>& legs,
                     const std::function<void(double)>& report) {
  std::set<std::vector<double>> combinations;
  for (const Leg& leg : legs) combinations.insert(leg.values);
  const auto calls = static_cast<double>(combinations.size() *
                                         (job.basket() == nullptr ? 1 : job.basket()->members().size()));
  double done = -1;
  return reference_ledger(job, legs, [&](const Job& symbol, const std::vector<double>& values) {
    ++done;
    return reference_signals(symbol, values, [&](double share) {
      if (report) report((done + share) / calls);
    });
  });
}

}  // namespace headroom::backtest

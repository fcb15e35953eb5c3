// One account, bar by bar, straight from the definitions in docs/sweep.md.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "backtest/job.hpp"
#include "backtest/reference/equity.hpp"
#include "headroom/trace.hpp"

namespace headroom::backtest {

struct Ledger {
  int first_bar = 0;
  EquityCurve equity;              ///< At each close from there, up to and with the bar of ruin.
  std::vector<std::int8_t> sides;  ///< Likewise.
  std::vector<Trade> trades;
  double exposure = 0;
  double open_profit = 0;
};

/// The combination that trades from `first_bar` on.
struct Leg {
  std::size_t first_bar = 0;
  std::vector<double> values;
};

/// Joins what compute(values) gives for each bar, by the leg that the bar lies in.
auto by_legs(const std::vector<Leg>& legs, const auto& compute) {
  auto joined = compute(legs[0].values);
  std::map<std::vector<double>, std::vector<std::size_t>> by_values;
  for (std::size_t leg = 1; leg < legs.size(); ++leg) by_values[legs[leg].values].push_back(leg);
  by_values.erase(legs[0].values);
  for (const auto& [values, own] : by_values) {
    const auto bars = compute(values);
    for (const std::size_t leg : own) {
      const std::size_t end = leg + 1 < legs.size() ? legs[leg + 1].first_bar : bars.size();
      for (std::size_t bar = legs[leg].first_bar; bar < end; ++bar) joined[bar] = bars[bar];
    }
  }
  return joined;
}

/// For one symbol.
Ledger reference_trades(const Job& job, std::span<const std::uint8_t> signals, const std::vector<Leg>& legs);

/// Goes long on a signal on the first bar, and never exits. Of the terms it takes the fee and the slippage.
Ledger buy_and_hold(Market market, const AllTerms& terms);

}  // namespace headroom::backtest

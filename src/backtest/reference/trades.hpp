// One account, bar by bar, straight from the definitions in docs/sweep.md.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backtest/job.hpp"
#include "headroom/trace.hpp"

namespace headroom::backtest {

/// Equity is kept as its logarithm, because fees alone can take it out of the range of a double.
struct Ledger {
  int first_bar = 0;
  std::vector<double> log_equity;  ///< At each close from there, up to and with the bar of ruin.
  std::vector<std::int8_t> sides;  ///< Likewise.
  std::vector<Trade> trades;
};

/// The stops and slippage that apply from `first_bar` on.
struct Leg {
  std::size_t first_bar = 0;
  Terms terms;
};

Ledger reference_trades(const Job& job, std::span<const std::uint8_t> signals, const std::vector<Leg>& legs);

/// Trades the whole series with the stops and slippage of one row.
Ledger reference_trades(const Job& job, std::span<const std::uint8_t> signals, std::size_t row);

/// Goes long on a signal at `first_bar`, and never exits.
Ledger buy_and_hold(Market market, int first_bar, double slippage);

}  // namespace headroom::backtest

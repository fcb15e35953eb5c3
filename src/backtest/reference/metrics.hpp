// What a ledger amounts to.
#pragma once

#include <vector>

#include "backtest/reference/trades.hpp"

namespace headroom::backtest {

std::vector<double> daily_returns(const Market& market, const Ledger& ledger);

/// What the Sharpe and Sortino ratios divide by.
struct Deviations {
  double of_all = 0;
  double downside = 0;
};

Deviations deviations_of(const std::vector<double>& returns);

Metrics reference_metrics(const Market& market, const Ledger& ledger);

Trace trace_of(const Market& market, Ledger ledger);

}  // namespace headroom::backtest

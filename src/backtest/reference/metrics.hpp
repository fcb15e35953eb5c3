// The reference's metrics, computed from a ledger of trades and equity.
#pragma once

#include <vector>

#include "backtest/reference/trades.hpp"

namespace headroom::backtest {

std::vector<double> daily_returns(const Market& market, const Ledger& ledger);

/// The denominators of the Sharpe and Sortino ratios.
struct Deviations {
  double of_all = 0;
  double downside = 0;
};

Deviations deviations_of(const std::vector<double>& returns);

/// `returns` are the ledger's daily returns.
Metrics reference_metrics(const Market& market, const Ledger& ledger, const std::vector<double>& returns);
inline Metrics reference_metrics(const Market& market, const Ledger& ledger) {
  return reference_metrics(market, ledger, daily_returns(market, ledger));
}

Trace trace_of(const Job& job, Ledger ledger);

}  // namespace headroom::backtest

// The equivalence gate: how far the trades in FP32 lie from those in FP64.
#pragma once

#include <string>

#include "backtest/reference/trades.hpp"

namespace headroom::backtest {

struct RowDrift {
  double fills = 0;
  double moved_fills = 0;
  double trades = 0;
  double changed_trades = 0;
  double pnl_bps = 0;

  void join(const RowDrift& other);
  [[nodiscard]] Drift shares() const;
};

RowDrift drift_between(const Ledger& exact, const Ledger& rounded);

/// Throws InputError for a tolerance that is negative or no number.
void require_usable(const Drift& gate);

/// Empty where the drift passes the gate.
std::string describe_excess(const Drift& drift, const Drift& gate);

}  // namespace headroom::backtest

// A rotation, bar by bar and symbol by symbol, straight from the definitions in docs/baskets.md.
#pragma once

#include "backtest/reference/trades.hpp"

namespace headroom::backtest {

/// `scores` has each symbol's on its own bars, with NaN where it may not be held.
Ledger rotation_ledger(const Job& job, const std::vector<Leg>& legs,
                       const std::vector<std::vector<double>>& scores);

}  // namespace headroom::backtest

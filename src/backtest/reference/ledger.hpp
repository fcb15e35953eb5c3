// The reference's account for any job: one symbol, a pool or a rotation.
#pragma once

#include <functional>

#include "backtest/reference/trades.hpp"

namespace headroom::backtest {

/// The signals of one symbol's job, for these values of the parameters.
using SignalSource = std::function<BarSignals(const Job& symbol, const std::vector<double>& values)>;

Ledger reference_ledger(const Job& job, const std::vector<Leg>& legs, const SignalSource& signals);

/// On the reference's own signals. `report` gets the finished share, and may throw to stop it.
Ledger replay_ledger(const Job& job, const std::vector<Leg>& legs,
                     const std::function<void(double)>& report = {});

}  // namespace headroom::backtest

// The rules of one combination, judged bar by bar from the definitions in docs/rules.md.
#pragma once

#include <cstddef>
#include <functional>

#include "backtest/job.hpp"
#include "backtest/reference/series.hpp"
#include "backtest/rule_planes.hpp"

namespace headroom::backtest {

/// `report` gets the finished share, and may throw to stop it.
BarSignals reference_signals(const Job& job, const std::vector<double>& values,
                             const std::function<void(double)>& report = {},
                             Summing summing = Summing::kInBatches);

/// A gauge's value at each bar.
std::vector<double> reference_gauge(const Job& job, const std::vector<double>& values, const Value& gauge);

}  // namespace headroom::backtest

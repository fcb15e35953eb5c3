// The rules of one combination, judged bar by bar from the definitions in docs/rules.md.
#pragma once

#include <cstddef>
#include <functional>

#include "backtest/job.hpp"
#include "backtest/rule_planes.hpp"

namespace headroom::backtest {

/// With long windows this takes minutes, so `report` gets the finished share, and may throw to stop it.
BarSignals reference_signals(const Job& job, const std::vector<double>& values,
                             const std::function<void(double)>& report = {});

/// A gauge's value at each bar.
std::vector<double> reference_gauge(const Job& job, const std::vector<double>& values, const Value& gauge);

}  // namespace headroom::backtest

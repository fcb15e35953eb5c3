// From rows, wherever they were computed, to a ranked and checked result.
#pragma once

#include <functional>
#include <string>

#include "backtest/driver.hpp"

namespace headroom::backtest {

/// Where rows were computed, and how long that took.
struct Effort {
  Device device = Device::cpu();
  double seconds = 0;
  std::string device_reason;
  std::vector<std::string> notes;
};

/// Gives the sink every row of the grid.
using RowSource = std::function<Effort(RowSink& sink, const Progress& progress)>;

SweepResult conclude(const Job& job, const SweepOptions& options, const RowSource& source);

/// Throws now what `conclude` would say of these options.
void require_conclusive(const SweepOptions& options);

}  // namespace headroom::backtest

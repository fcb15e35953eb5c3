// Turns a sweep's rows, wherever they were computed, into a ranked and checked result.
#pragma once

#include <functional>
#include <string>

#include "backtest/driver.hpp"

namespace headroom::backtest {

/// Where rows were computed, and how long that took.
struct RunInfo {
  Device device = Device::cpu();
  double seconds = 0;
  std::string device_reason;
  std::vector<std::string> notes;
};

/// Maps a step's progress onto the part of `whole` between two shares. `whole` must outlive the result.
Progress phase(const Progress& whole, double from, double to);

/// The same for a step that does `count` of `total` equal things, from `first` on.
Progress phase(const Progress& whole, std::size_t first, std::size_t count, std::size_t total);

/// Gives the sink every row of the grid.
using RowSource = std::function<RunInfo(RowSink& sink, const Progress& progress)>;

SweepResult rank_and_check(const Job& job, const SweepOptions& options, const RowSource& source,
                           bool leaves_the_cpu_idle = false);

/// Throws InputError for a bad ranking or gate, so that a caller can fail before it sweeps.
void require_valid_analysis(const SweepOptions& options);

/// Throws InputError, with the option and then the reason, if a test of luck is asked for.
void require_no_luck(const SweepOptions& options, const char* reason);

}  // namespace headroom::backtest

// Runs a job on some kernels: the grid in batches, and each batch a tile of time after another, so that
// working memory grows with neither.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "backtest/job.hpp"
#include "backtest/kernels.hpp"
#include "backtest/signals/bar_signals.hpp"
#include "backtest/split/slice.hpp"
#include "headroom/sweep.hpp"
#include "runtime/execution.hpp"

namespace headroom::backtest {

/// Takes the rows in their order.
class RowSink {
 public:
  virtual ~RowSink() = default;

  /// Memory for the next rows. It may be asked for on another thread.
  virtual std::span<Metrics> room(std::size_t count) = 0;
  virtual void take(std::span<const Metrics> filled) = 0;
};

std::unique_ptr<Kernels> make_kernels(const Feed& feed, const Execution& execution);

/// One batch, into `rows`. `report` hears the finished share between tiles.
void run_plan(const Job& job, const Plan& plan, Kernels& kernels, const std::function<void(double)>& report,
              std::span<Metrics> rows);

/// Whether the device is the CPU and each combination brings series of its own, as along a single parameter.
bool runs_apart(const Grid& grid, Device device);

/// How many rows of such a grid a thread takes at once.
std::size_t part_rows(const Grid& grid);

/// Gives each CPU thread small batches of its own. Their tiles stay in its cache, and it never waits for
/// another thread, which on a busy machine takes longer than such a tile does.
void run_apart(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows);

/// The whole grid on the given kernels.
void run_grid(const Job& job, Kernels& kernels, const Capacity& capacity, const Execution& execution,
              RowSink& sink);

/// The whole grid, in the way that suits it and the device.
void run_job(const Job& job, const Execution& execution, RowSink& sink);

/// What the kernels make of one row's rules, which is the same on every device and in every batch.
BarSignals kernel_signals(const Job& job, std::size_t row);

}  // namespace headroom::backtest

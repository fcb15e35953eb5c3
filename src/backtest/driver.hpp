// Runs a job on some kernels: the grid in batches, and each batch a tile of time after another, so that
// working memory grows with neither.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "backtest/job.hpp"
#include "backtest/kernels.hpp"
#include "backtest/rule_planes.hpp"
#include "backtest/split/slice.hpp"
#include "headroom/sweep.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {

/// Receives a sweep's rows in the order of the grid.
class RowSink {
 public:
  virtual ~RowSink() = default;

  /// Returns memory for the next rows. It may be called on another thread.
  virtual std::span<Metrics> room(std::size_t count) = 0;
  virtual void take(std::span<const Metrics> filled) = 0;
};

/// For `runs` sweeps like this one.
Execution plan_sweep(const Job& job, const SweepOptions& options, double runs = 1);

/// How many jobs like this one may run side by side. On a GPU one's planning then overlaps another's kernels.
int threads_for_jobs(const Execution& execution, const Job& job);

/// For one of those, on the thread that calls this. It gets a stream of its own, unless the caller chose one.
Execution one_thread_of(const Execution& execution, const Checkpoint& checkpoint);

Kernels make_kernels(const Feed& feed, const Execution& execution, const Pool* pool = nullptr);

/// Takes one batch through all its tiles. Between them, `report` gets the finished share.
void start_plan(const Job& job, const Plan& plan, SignalKernels& signals, SignalConsumer& consumer,
                const std::function<void(double)>& report);

/// The same, into `rows`.
void run_plan(const Job& job, const Plan& plan, Kernels& kernels, const std::function<void(double)>& report,
              std::span<Metrics> rows);

/// Whether to use run_apart: for a basket, and on the CPU for a grid whose rows share few series, as with
/// one parameter.
bool runs_apart(const Job& job, Device device);

/// How many rows of such a grid a thread takes at once.
std::size_t part_rows(const Grid& grid);

/// Gives each CPU thread small batches of its own. Their tiles stay in its cache, and it never waits for
/// another thread, which on a busy machine takes longer than such a tile does.
void run_apart(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows);

/// Runs the whole grid on the given kernels.
void run_grid(const Job& job, Kernels kernels, const Execution& execution, RowSink& sink);

/// Runs the whole grid, by run_apart or run_grid.
void run_job(const Job& job, const Execution& execution, RowSink& sink);

/// The best value in the grid of a job that does not run apart, or NaN. No row leaves the device.
double best_value(const Job& job, const Execution& execution, const Merit& merit);

/// One row's signals as the kernels compute them. They are the same on every device and in every batch.
BarSignals kernel_signals(const Job& job, std::size_t row);

}  // namespace headroom::backtest

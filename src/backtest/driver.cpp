#include "backtest/driver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "backtest/basket/run.hpp"
#include "backtest/cost.hpp"
#include "backtest/planning/axes.hpp"
#include "backtest/planning/look_ahead.hpp"
#include "headroom/message.hpp"
#include "runtime/memory/staging.hpp"
#include "runtime/modules.hpp"
#include "runtime/nvtx/range.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {
namespace {

/// Computes a timeframe's next tile of candles once the bars would read past the current one.
void keep_candles_ahead(const Feed& feed, const SignalPlan& plan, int axis, const Tile& bars, Tile& current,
                        SignalKernels& kernels) {
  const Axis& candles = feed.axes()[axis];
  const Tile read = candles_read(candles, feed.market().bars, bars);
  if (read.first_run + read.runs <= current.first_run + current.runs) return;
  current = {.first_run = read.first_run,
             .runs = std::min(plan.axes[axis].shape.runs, ceil_div(candles.rows, kRunBars) - read.first_run),
             .shift = read.first_run - current.first_run};
  kernels.compute_series(axis, current);
}

/// Calls consume(tile, planes) for each tile of a batch. Before each, `report` gets the finished share.
void signal_tiles(const Feed& feed, const SignalPlan& plan, SignalKernels& kernels, const auto& report,
                  const auto& consume) {
  const int runs = ceil_div(feed.market().bars, kRunBars);
  const int tile_runs = plan.shape().runs;
  std::vector<Tile> candles(plan.axes.size());
  kernels.begin(plan);
  for (int first_run = 0; first_run < runs; first_run += tile_runs) {
    report(static_cast<double>(first_run) / runs);
    const Tile tile{
        .first_run = first_run, .runs = std::min(tile_runs, runs - first_run), .shift = tile_runs};
    for (int axis = 1; axis < std::ssize(candles); ++axis)
      keep_candles_ahead(feed, plan, axis, tile, candles[axis], kernels);
    kernels.compute_series(0, tile);
    // A crossing on the account's first bar reads the bar before it.
    if (tile.first_bar(tile.runs) < feed.market().first_bar) continue;
    consume(tile, kernels.evaluate_rules(tile));
  }
}

Kernels make_cpu_kernels(const Feed& feed, int threads, const Pool* pool = nullptr) {
  // The capacity does not depend on the number of threads, so neither does the last digit of a result.
  constexpr Capacity kCapacity{.batch_combinations = 1 << 16,
                               .batch_bytes = 512 << 20,
                               .tile_bytes = 32 << 20,
                               .least_runs = 2 * kRunAlignment,
                               .run_multiple = 2 * kRunAlignment,
                               .walk_tasks = 128};
  return {kCapacity, nullptr, make_cpu_signals(feed.axes(), threads),
          make_cpu_accounts(feed.market(), threads, pool)};
}

}  // namespace

Execution plan_sweep(const Job& job, const SweepOptions& options, double runs) {
  if (job.basket() != nullptr) runs *= static_cast<double>(job.basket()->members().size());
  Work work = work_of(job);
  for (double& term : work.terms) term *= runs;
  return plan_execution(options, {.work = work});
}

int threads_for_jobs(const Execution& execution, const Job& job) {
  if (!execution.device.is_gpu()) return execution.threads;
  const double size = static_cast<double>(job.grid().size()) * job.market().bars;
  return std::min(execution.threads, side_by_side_jobs(size, gpu_info(execution.device.index).memory_bytes));
}

Execution one_thread_of(const Execution& execution, const Checkpoint& checkpoint) {
  Execution own = execution;
  own.threads = 1;
  own.progress = [&checkpoint](double /*share*/) {
    checkpoint();
    return true;
  };
  if (own.device.is_gpu() && own.queue.stream == nullptr) own.queue.stream = gpu_runtime().thread_stream();
  return own;
}

bool runs_apart(const Job& job, Device device) {
  if (job.basket() != nullptr) return true;
  const Grid& grid = job.grid();
  std::size_t values = 0;
  for (const Parameter& parameter : grid.parameters()) values += parameter.values.size();
  return !device.is_gpu() && grid.size() <= 2 * values;
}

std::size_t part_rows(const Grid& grid) {
  constexpr std::size_t kMostParts = 256;
  constexpr std::size_t kLeastRows = 8;  // One vector of the walk.
  return round_up(ceil_div(grid.size(), kMostParts), kLeastRows);
}

void run_apart(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows) {
  if (const Basket* basket = job.basket())
    return (basket->rotates() ? run_rotations : run_pools)(job, execution, range, rows, {});
  const std::size_t length = part_rows(job.grid());
  const std::size_t first_part = range.first / length;
  std::vector<Kernels> own_kernels(execution.threads);
  const auto run_part = [&](std::size_t index, int thread, const Checkpoint& checkpoint) {
    Kernels& kernels = own_kernels[thread];
    if (!kernels.signals) kernels = make_cpu_kernels(job.feed(), 1);
    const std::size_t part = first_part + index;
    const std::size_t end = std::min(job.grid().size(), (part + 1) * length);
    for (std::size_t first = part * length; first < std::min(end, range.end);) {
      Plan plan = plan_batch(job, first, {.batch_combinations = end - first, .batch_bytes = 32 << 20});
      const Range batch{first, first + plan.rows()};
      const Range wanted = batch.within(range);
      first = batch.end;
      if (wanted.size() == 0) continue;
      if (wanted.size() < batch.size()) plan = plan_slice(job, wanted, plan.accounts.shape);
      run_plan(
          job, plan, kernels, [&](double /*share*/) { checkpoint(); },
          rows.subspan(wanted.first - range.first, wanted.size()));
    }
  };
  share_tasks(ceil_div(range.end, length) - first_part, execution.threads, execution, run_part);
}

void start_plan(const Job& job, const Plan& plan, SignalKernels& signals, SignalConsumer& consumer,
                const std::function<void(double)>& report) {
  consumer.begin(plan.accounts);
  const auto wait_and_report = [&](double share) {
    if (share > 0) consumer.wait();
    report(share);
  };
  signal_tiles(job.feed(), plan.signals, signals, wait_and_report,
               [&](const Tile& tile, const Word* planes) { consumer.walk(tile, planes, signals.series()); });
}

void run_plan(const Job& job, const Plan& plan, Kernels& kernels, const std::function<void(double)>& report,
              std::span<Metrics> rows) {
  start_plan(job, plan, *kernels.signals, *kernels.accounts, report);
  kernels.accounts->finish(rows);
}

Kernels make_kernels(const Feed& feed, const Execution& execution, const Pool* pool) {
  if (execution.device.is_gpu())
    return from_module<GpuKernelSource>().make(feed.market(), feed.axes(), execution.queue, pool);
  return make_cpu_kernels(feed, execution.threads, pool);
}

void run_grid(const Job& job, Kernels kernels, const Execution& execution, RowSink& sink) {
  const Capacity& capacity = kernels.capacity;
  const std::size_t total = job.grid().size();
  const auto ahead = capacity.plans_ahead ? std::launch::async : std::launch::deferred;
  LookAhead plans(job, capacity, execution.threads);
  std::span<Metrics> rows;
  for (std::size_t first = 0; first < total; first += rows.size()) {
    const Plan plan = plans.next();
    const std::size_t count = plan.rows();
    // Ranking the last batch and faulting in pages take as long as a few tiles on a GPU, so overlap them.
    constexpr std::size_t kRowsWorthAThread = 1 << 14;
    auto room = std::async(count >= kRowsWorthAThread ? ahead : std::launch::deferred, [&] {
      sink.take(rows);
      return sink.room(count);
    });
    start_plan(job, plan, *kernels.signals, *kernels.accounts, [&](double share) {
      execution.report((static_cast<double>(first) + share * static_cast<double>(count)) /
                       static_cast<double>(total));
    });
    rows = room.get();
    kernels.accounts->finish(rows);
  }
  sink.take(rows);
}

void run_job(const Job& job, const Execution& execution, RowSink& sink) {
  const NvtxRange nvtx("sweep.run");
  if (runs_apart(job, execution.device)) {
    const std::span<Metrics> rows = sink.room(job.grid().size());
    run_apart(job, execution, {0, rows.size()}, rows);
    return sink.take(rows);
  }
  const FewCopiers copiers;  // Other threads plan, rank and replay meanwhile.
  run_grid(job, make_kernels(job.feed(), execution), execution, sink);
}

double best_value(const Job& job, const Execution& execution, const Merit& merit) {
  const NvtxRange nvtx("sweep.run");
  const Kernels kernels = make_kernels(job.feed(), execution);
  const auto total = static_cast<double>(job.grid().size());
  double least = NAN;
  for (std::size_t first = 0; first < job.grid().size();) {
    const Plan plan = plan_batch(job, first, kernels.capacity);
    start_plan(job, plan, *kernels.signals, *kernels.accounts,
               [&](double /*share*/) { execution.report(static_cast<double>(first) / total); });
    least = std::fmin(least, kernels.accounts->finish_with_least_cost(merit));
    first += plan.rows();
  }
  return merit.cost_sign * least;
}

BarSignals kernel_signals(const Job& job, std::size_t row) {
  const Plan plan = plan_batch(job, row, {.batch_combinations = 1});
  const auto kernels = make_cpu_signals(job.feed().axes(), 1);
  BarSignals signals(job.market().bars);
  const auto read_tile = [&](const Tile& tile, const Word* planes) {
    const SignalReader reader(planes, plan.accounts.shape, plan.accounts.combinations[0], job.style());
    for (int word = 0; word < tile.runs * kRunWords; ++word) {
      const int first = tile.first_bar(0) + word * kWordBars;
      Signals bits = reader.load(word, first);
      if (job.style() != Style::kWithExits) bits.exits = {};
      for (int bar = 0; bar < std::min(kWordBars, job.market().bars - first); ++bar) {
        signals[first + bar] =
            has_bar(bits.entries.longs, bar) * kGoLong + has_bar(bits.entries.shorts, bar) * kGoShort +
            has_bar(bits.exits.longs, bar) * kExitLong + has_bar(bits.exits.shorts, bar) * kExitShort;
      }
    }
  };
  signal_tiles(job.feed(), plan.signals, *kernels, [](double /*share*/) {}, read_tile);
  return signals;
}

}  // namespace headroom::backtest

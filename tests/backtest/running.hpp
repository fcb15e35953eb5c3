// Runs a job on the kernels with a chosen capacity, and on the reference.
#pragma once

#include <rapidcheck.h>

#include "backtest/analysis/check.hpp"
#include "backtest/analysis/collector.hpp"
#include "backtest/reference/naive.hpp"

namespace headroom::test {

inline std::vector<Metrics> run_with(const backtest::Job& job, Device device,
                                     const backtest::Capacity& capacity) {
  const Execution execution = plan_execution(Request{.device = device, .threads = 1}, {});
  backtest::Collector collector(job.grid(), {});
  backtest::Kernels kernels = backtest::make_kernels(job.feed(), execution);
  kernels.capacity = capacity;
  backtest::run_grid(job, std::move(kernels), execution, collector);
  return std::move(collector).result().rows;
}

inline std::vector<Metrics> reference(const backtest::Job& job) {
  return backtest::naive_rows(job, backtest::every_row(job), {});
}

inline backtest::Capacity short_tiles(std::size_t batch, int walk_tasks) {
  return {.batch_combinations = batch, .batch_bytes = 1 << 30, .plans_ahead = true, .walk_tasks = walk_tasks};
}

// Rounding may decide a tie, which the check knows how to judge.
inline void require_as_the_reference(const backtest::Job& job, const std::vector<Metrics>& found) {
  std::vector<backtest::Row> rows;
  for (const Metrics& metrics : found) rows.push_back({rows.size(), metrics});
  const SweepCheck check = backtest::check_rows(job, rows, {1e9, 1e9, 1e9}, {});
  if (!check.passed) RC_FAIL(check.mismatch);
}

}  // namespace headroom::test

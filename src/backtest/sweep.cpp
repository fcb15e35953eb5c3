#include "headroom/sweep.hpp"

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/driver.hpp"
#include "backtest/sweep.hpp"
#include "base/stopwatch.hpp"
#include "runtime/execution.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom {

SweepResult backtest::sweep_on(Execution execution, const Job& job, const SweepOptions& options,
                               double preparing_seconds) {
  const Stopwatch running;
  const auto source = [&](RowSink& sink, const Progress& progress) {
    execution.progress = progress;
    run_job(job, execution, sink);
    return RunInfo{execution.device, preparing_seconds + running.seconds(), execution.reason};
  };
  // Rows that a failed GPU gave are dropped with the sink.
  return run_or_fall_back(execution,
                          [&] { return rank_and_check(job, options, source, execution.device.is_gpu()); });
}

SweepResult sweep(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
                  const SweepOptions& options) {
  const NvtxRange nvtx("sweep");
  const Stopwatch preparing;
  const backtest::Job job(prices, strategy, params, options);
  backtest::require_valid_analysis(options);
  const double preparing_seconds = preparing.seconds();
  return backtest::sweep_on(backtest::plan_sweep(job, options), job, options, preparing_seconds);
}

}  // namespace headroom

#include "headroom/sweep.hpp"

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/driver.hpp"
#include "base/stopwatch.hpp"
#include "runtime/execution.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom {

SweepResult sweep(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
                  const SweepOptions& options) {
  const NvtxRange nvtx("sweep");
  const Stopwatch preparing;
  const backtest::Job job(prices, strategy, params, options);
  backtest::require_valid_analysis(options);
  const double preparing_seconds = preparing.seconds();
  Execution execution = backtest::plan_sweep(job, options);
  const Stopwatch running;
  // Rows that a failed GPU gave are dropped with the sink.
  return run_or_fall_back(execution, [&] {
    return backtest::rank_and_check(job, options, [&](backtest::RowSink& sink, const Progress& progress) {
      execution.progress = progress;
      backtest::run_job(job, execution, sink);
      return backtest::RunInfo{execution.device, preparing_seconds + running.seconds(), execution.reason};
    });
  });
}

}  // namespace headroom

#include "backtest/analysis/rank_and_check.hpp"

#include <fmt/format.h>

#include "backtest/analysis/check.hpp"
#include "backtest/analysis/collector.hpp"
#include "backtest/analysis/drift.hpp"

namespace headroom::backtest {
namespace {

/// The share of the progress bar that the sweep takes. The check takes the rest.
double engine_share(Replay replay) {
  if (replay == Replay::kOff) return 1;
  return replay == Replay::kSample ? 0.8 : 0.02;
}

}  // namespace

Progress phase(const Progress& whole, double from, double to) {
  if (!whole) return {};
  return [&whole, from, to](double share) { return whole(from + share * (to - from)); };
}

void require_valid_analysis(const SweepOptions& options) {
  require_usable(options.gate);
  const Ranking trial(options);
}

SweepResult rank_and_check(const Job& job, const SweepOptions& options, const RowSource& source) {
  require_valid_analysis(options);
  Collector collector(job.grid(), options);
  const double share = engine_share(options.check);
  const Execution checking = plan_execution(
      Request{
          .device = Device::cpu(), .threads = options.threads, .progress = phase(options.progress, share, 1)},
      {});
  const RunInfo info = source(collector, phase(options.progress, 0, share));

  SweepCheck check = check_rows(job, collector.rows_to_replay(), options.gate, checking);
  std::optional<Guards> guards;
  if (options.guards) guards = guards_for(job, collector.winner(), collector.trials());
  SweepResult result = std::move(collector).result();
  result.guards = guards;
  result.fill = job.fill();
  result.device = info.device;
  result.device_reason = info.device_reason;
  result.seconds = info.seconds;
  result.setting = job.setting();
  result.notes = info.notes;
  if (!job.terms().warning().empty()) result.notes.push_back(job.terms().warning());
  if (result.rows[result.ranking[0]].trades < options.min_trades)
    result.notes.push_back(
        fmt::format("no combination closed {} trades, so the winner has fewer", options.min_trades));
  result.check = std::move(check);
  Execution{.progress = options.progress}.report(1);
  return result;
}

}  // namespace headroom::backtest

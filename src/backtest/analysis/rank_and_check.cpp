#include "backtest/analysis/rank_and_check.hpp"

#include <fmt/format.h>

#include "backtest/analysis/check.hpp"
#include "backtest/analysis/collector.hpp"
#include "backtest/analysis/drift.hpp"
#include "backtest/analysis/overfitting.hpp"
#include "backtest/analysis/permutations.hpp"
#include "headroom/message.hpp"
#include "runtime/memory/prefault.hpp"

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

Progress phase(const Progress& whole, std::size_t first, std::size_t count, std::size_t total) {
  const auto share = [&](std::size_t done) {
    return static_cast<double>(std::min(done, total)) / static_cast<double>(total);
  };
  return phase(whole, share(first), share(first + count));
}

void require_valid_analysis(const SweepOptions& options) {
  require_usable(options.gate);
  const Ranking trial(options);
  constexpr std::int64_t kMostPermutations = 1'000'000;
  if (options.permutations < 0 || options.permutations > kMostPermutations) {
    throw OptionError({{OptionName{"permutations"},
                        fmt::format(" is from 0 to {}, not {}", kMostPermutations, options.permutations)}});
  }
}

void require_no_luck(const SweepOptions& options, const char* reason) {
  if (options.permutations != 0 || options.pbo)
    throw OptionError({{OptionName{options.pbo ? "pbo" : "permutations"}, reason}});
}

SweepResult rank_and_check(const Job& job, const SweepOptions& options, const RowSource& source,
                           bool leaves_the_cpu_idle) {
  require_valid_analysis(options);
  Collector collector(job.grid(), options);
  if (options.pbo) require_splittable(job);
  if (options.permutations > 0) require_shufflable(job);
  // The sweep with its check, the overfitting and each shuffle take about as long as each other.
  const double step = 1 / static_cast<double>(1 + (options.pbo ? 1 : 0) + options.permutations);
  const double shuffling = options.pbo ? 2 * step : step;
  const double share = step * engine_share(options.check);
  const Execution checking = plan_execution(Request{.device = Device::cpu(),
                                                    .threads = options.threads,
                                                    .progress = phase(options.progress, share, step)},
                                            {});
  std::optional<EarlyReplays> early;
  if (leaves_the_cpu_idle && options.check == Replay::kSample && EarlyReplays::pay(job, checking.threads))
    early.emplace(job, checking.threads - 2);  // Two are left for the sweep itself.
  const RunInfo info = [&] {
    const Prefault table(collector.reserved(), leaves_the_cpu_idle ? std::min(checking.threads / 4, 4) : 0);
    return source(collector, phase(options.progress, 0, share));
  }();

  std::optional<Guards> guards;
  SweepCheck check =
      check_rows(job, collector.rows_to_replay(), options.gate, checking, early ? &*early : nullptr, [&] {
        if (options.guards)
          guards = guards_for(job, collector.winner(), collector.trials(), checking.threads);
      });
  Luck luck{.best = collector.best_value()};
  if (check.passed && options.pbo)
    luck.pbo = overfitting_probability(job, options, phase(options.progress, step, shuffling));
  if (check.passed && options.permutations > 0)
    test_by_permutations(job, options, phase(options.progress, shuffling, 1), luck);
  SweepResult result = std::move(collector).result();
  result.luck = std::move(luck);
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

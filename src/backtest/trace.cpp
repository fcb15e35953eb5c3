#include "headroom/trace.hpp"

#include <fmt/format.h>

#include "backtest/basket/run.hpp"
#include "backtest/market/bounds.hpp"
#include "backtest/reference/ledger.hpp"
#include "backtest/reference/metrics.hpp"
#include "headroom/error.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom {
namespace {

backtest::Job single_job(const PricesView& prices, const Strategy& strategy,
                         const std::vector<Parameter>& params, SweepOptions options) {
  options.where.clear();
  return {prices, strategy, params, options};
}

void require_one_combination(const backtest::Job& job) {
  for (const Parameter& parameter : job.grid().parameters()) {
    if (parameter.values.size() == 1) continue;
    throw InputError(fmt::format("a trace is of one combination, but {} has {} values", parameter.name,
                                 parameter.values.size()));
  }
}

}  // namespace

Trace trace(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
            const SweepOptions& options) {
  const backtest::Job job = single_job(prices, strategy, params, options);
  require_one_combination(job);
  const Execution reporter{.progress = options.progress};
  backtest::Ledger ledger =
      backtest::replay_ledger(job, {{0, job.values(0)}}, [&](double share) { reporter.report(share); });
  reporter.report(1);
  return backtest::trace_of(job, std::move(ledger));
}

Returns returns(const PricesView& prices, const Strategy& strategy,
                const std::vector<std::vector<Parameter>>& combinations, const SweepOptions& options) {
  if (prices.time.empty()) throw InputError("daily returns need prices with times");
  if (options.start == backtest::kWarm)
    throw InputError("each combination is warm on another bar: give the sweep's first bar as the start");
  const Execution execution = plan_execution(
      Request{.device = Device::cpu(), .threads = options.threads, .progress = options.progress}, {});
  Returns result{.columns = std::vector<std::vector<double>>(combinations.size())};
  share_tasks(combinations.size(), execution.threads, execution,
              [&](std::size_t i, int /*thread*/, const Checkpoint& /*checkpoint*/) {
                const backtest::Job job = single_job(prices, strategy, combinations[i], options);
                require_one_combination(job);
                std::vector<std::size_t> day_ends = backtest::day_ends_of(job.market());
                result.columns[i].resize(day_ends.size());
                backtest::run_for_returns(job, {},
                                          {static_cast<int>(day_ends.size()), result.columns[i].data()});
                if (i == 0) result.bars = std::move(day_ends);
              });
  execution.report(1);
  return result;
}

}  // namespace headroom

#include "headroom/trace.hpp"

#include <fmt/format.h>

#include "backtest/reference/ledger.hpp"
#include "backtest/reference/metrics.hpp"
#include "headroom/error.hpp"
#include "runtime/execution.hpp"

namespace headroom {

Trace trace(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
            const SweepOptions& options) {
  SweepOptions unpruned = options;
  unpruned.where.clear();
  const backtest::Job job(prices, strategy, params, unpruned);
  for (const Parameter& parameter : job.grid().parameters()) {
    if (parameter.values.size() == 1) continue;
    throw InputError(fmt::format("a trace is of one combination, but {} has {} values", parameter.name,
                                 parameter.values.size()));
  }
  const Execution reporter{.progress = options.progress};
  backtest::Ledger ledger =
      backtest::replay_ledger(job, {{0, job.values(0)}}, [&](double share) { reporter.report(share); });
  reporter.report(1);
  return backtest::trace_of(job, std::move(ledger));
}

}  // namespace headroom

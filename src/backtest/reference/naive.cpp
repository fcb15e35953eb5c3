#include "backtest/reference/naive.hpp"

#include <algorithm>
#include <numeric>

#include "backtest/reference/ledger.hpp"
#include "backtest/reference/metrics.hpp"
#include "backtest/reference/signals.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {

int reference_threads(const Job& job, const Execution& execution) {
  constexpr int kBarsAtOnce = 40'000'000;
  return std::clamp(kBarsAtOnce / job.market().bars, 1, execution.threads);
}

Ledger naive_ledger(const Job& job, std::size_t row) {
  return reference_ledger(job, {{0, job.values(row)}},
                          [](const Job& symbol, const std::vector<double>& values) {
                            return reference_signals(symbol, values, {}, Summing::kAfresh);
                          });
}

std::vector<Metrics> naive_rows(const Job& job, std::span<const std::size_t> rows,
                                const Execution& execution) {
  std::vector<Metrics> metrics(rows.size());
  share_tasks(rows.size(), reference_threads(job, execution), execution,
              [&](std::size_t i, int /*thread*/, const Checkpoint& /*checkpoint*/) {
                metrics[i] = reference_metrics(job.market(), naive_ledger(job, rows[i]));
              });
  return metrics;
}

std::vector<Metrics> naive_sweep(const PricesView& prices, const Strategy& strategy,
                                 const std::vector<Parameter>& parameters, const SweepOptions& options) {
  const Job job(prices, strategy, parameters, options);
  const Request request{.device = Device::cpu(), .threads = options.threads, .progress = options.progress};
  return naive_rows(job, every_row(job), plan_execution(request, {}));
}

std::vector<std::size_t> every_row(const Job& job) {
  std::vector<std::size_t> rows(job.grid().size());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace headroom::backtest

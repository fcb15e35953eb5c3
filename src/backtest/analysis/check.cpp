#include "backtest/analysis/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>

#include "backtest/driver.hpp"
#include "backtest/reference/ledger.hpp"
#include "backtest/reference/metrics.hpp"
#include "backtest/reference/naive.hpp"
#include "backtest/reference/signals.hpp"
#include "base/random.hpp"
#include "runtime/memory/memory_limit.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::backtest {
namespace {

constexpr std::size_t kSampledRows = 12;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double metric_error(std::string_view name, double found, double reference, double rounding) {
  if (found == reference || (std::isnan(found) && std::isnan(reference))) return 0;
  if (name == "trades" || !std::isfinite(found) || !std::isfinite(reference)) return kInfinity;
  double scale = std::max(1.0, std::abs(reference));
  // A ratio beyond a million divides by a deviation that is mostly rounding: its reciprocal is compared.
  if (name == "sharpe" || name == "sortino") scale *= std::max(1.0, 1e-6 * scale);
  return std::abs(found - reference) / (scale + rounding / kMetricBound);
}

std::array<double, Metrics::kNames.size()> metric_errors(const Metrics& found, const Metrics& reference,
                                                         const Metrics& rounding) {
  auto errors = found.values();
  const auto expected = reference.values();
  for (std::size_t i = 0; i < errors.size(); ++i)
    errors[i] = metric_error(Metrics::kNames[i], errors[i], expected[i], rounding.values()[i]);
  return errors;
}

/// The rounding error to allow in the ratios. A return is a quotient of equities, so it has the error of a
/// number near 1, however small it is. On nearly flat prices that error is not small beside the deviation.
Metrics rounding_of(const Market& market, const std::vector<double>& returns, const Metrics& metrics) {
  constexpr double kRoundingOfAReturn = 1e-14;
  const auto of_ratio = [&](double ratio, double deviation) {
    return std::isfinite(ratio)
               ? kRoundingOfAReturn * (std::sqrt(market.periods_per_year) + std::abs(ratio)) / deviation
               : 0;
  };
  const Deviations deviations = deviations_of(returns);
  // Each trade rounds the equity once more.
  const double of_cagr =
      std::sqrt(1.0 + static_cast<double>(metrics.trades)) * (1 + metrics.cagr) / market.years;
  return {.sharpe = of_ratio(metrics.sharpe, deviations.of_all),
          .sortino = of_ratio(metrics.sortino, deviations.downside),
          .calmar = std::isfinite(metrics.calmar)
                        ? kRoundingOfAReturn * (of_cagr + std::abs(metrics.calmar)) / metrics.max_drawdown
                        : 0};
}

Replayed replayed(const Job& job, const Ledger& ledger) {
  const std::vector<double> returns = daily_returns(job.market(), ledger);
  const Metrics expected = reference_metrics(job.market(), ledger, returns);
  return {expected, rounding_of(job.market(), returns, expected)};
}

std::string describe_mismatch(const Job& job, const Row& found, const Replayed& replay) {
  const Metrics& reference = replay.expected;
  const auto errors = metric_errors(found.metrics, reference, replay.rounding);
  const auto worst = std::ranges::max_element(errors) - errors.begin();
  std::string text = fmt::format("{} is {}, but the reference gives {}", Metrics::kNames[worst],
                                 found.metrics.values()[worst], reference.values()[worst]);
  const std::vector<double> values = job.values(found.row);
  for (std::size_t i = 0; i < values.size(); ++i) {
    text += fmt::format("{} {}={}", i == 0 ? ", for" : "", job.grid().parameters()[i].name, values[i]);
  }
  return text;
}

/// In FP32, and where rounding decides a tie, the kernels' signals may differ from the reference's. The row
/// is then held to the reference's trading on those signals.
Replayed replay(const Job& job, const Row& found, const EarlyReplays* early, const Checkpoint& checkpoint) {
  if (const Replayed* known = early == nullptr ? nullptr : early->find(found.row, checkpoint)) {
    if (metrics_error(found.metrics, known->expected, known->rounding) <= kMetricBound) return *known;
  }
  const std::vector<Leg> legs{{0, job.values(found.row)}};
  const auto report = [&](double /*share*/) { checkpoint(); };
  const Ledger ledger = replay_ledger(job, legs, report);
  const Replayed exact = replayed(job, ledger);
  const bool fp32 = job.precision() == Precision::kFp32;
  if (!fp32 && metrics_error(found.metrics, exact.expected, exact.rounding) <= kMetricBound) return exact;
  const auto agree = [](std::uint8_t reference, std::uint8_t kernels) {
    return reference == kernels || (reference & kBorderline) != 0;
  };
  bool all_agree = true;
  const Ledger own_ledger =
      reference_ledger(job, legs, [&](const Job& symbol, const std::vector<double>& values) {
        BarSignals own = kernel_signals(symbol, found.row);
        all_agree =
            all_agree && (fp32 || std::ranges::equal(reference_signals(symbol, values, report), own, agree));
        return own;
      });
  if (!all_agree) return exact;
  const Replayed held = replayed(job, own_ledger);
  return {held.expected, held.rounding, !fp32, drift_between(ledger, own_ledger)};
}

}  // namespace

double metrics_error(const Metrics& found, const Metrics& reference, const Metrics& rounding) {
  return std::ranges::max(metric_errors(found, reference, rounding));
}

std::vector<std::size_t> sample_rows(std::size_t row_count) {
  std::set<std::size_t> rows{0, row_count - 1};
  for (std::size_t part = 0; part < kSampledRows; ++part) {
    rows.insert((part * row_count + random_bits(row_count, part) % row_count) / kSampledRows);
  }
  return {rows.begin(), rows.end()};
}

EarlyReplays::EarlyReplays(const Job& job, int threads) : rows_(sample_rows(job.grid().size())) {
  const auto replay_all = [this, &job, threads] {
    std::vector<Replayed> replays(rows_.size());
    const Execution execution{.progress = [this](double /*share*/) { return !is_dropped_; }};
    share_tasks(rows_.size(), threads_within_limit(threads), execution,
                [&](std::size_t i, int /*thread*/, const Checkpoint& checkpoint) {
                  replays[i] = replayed(job, replay_ledger(job, {{0, job.values(rows_[i])}},
                                                           [&](double /*share*/) { checkpoint(); }));
                });
    return replays;
  };
  replays_ = std::async(std::launch::async, replay_all);
}

bool EarlyReplays::pay(const Job& job, int threads) {
  constexpr int kFewestThreads = 4;
  constexpr int kFewestBars = 20'000;  // Fewer take less time than starting the threads.
  return threads >= kFewestThreads && job.precision() == Precision::kFp64 &&
         (job.basket() != nullptr || job.market().bars >= kFewestBars) &&
         reference_threads(job, {.threads = threads}) == threads;
}

const Replayed* EarlyReplays::find(std::size_t row, const Checkpoint& checkpoint) const {
  const auto place = std::ranges::find(rows_, row);
  if (place == rows_.end()) return nullptr;
  while (replays_.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) checkpoint();
  return &replays_.get()[place - rows_.begin()];
}

SweepCheck check_rows(const Job& job, std::span<const Row> rows, const Drift& gate,
                      const Execution& execution, const EarlyReplays* early,
                      const std::function<void()>& beside) {
  const NvtxRange nvtx("sweep.check");
  std::vector<Replayed> replays(rows.size());
  const std::size_t others = beside ? 1 : 0;
  share_tasks(others + rows.size(), reference_threads(job, execution), execution,
              [&](std::size_t i, int /*thread*/, const Checkpoint& checkpoint) {
                if (i < others) return beside();
                replays[i - others] = replay(job, rows[i - others], early, checkpoint);
              });
  SweepCheck check{.rows = rows.size(), .bound = kMetricBound};
  RowDrift drift;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const double error = metrics_error(rows[i].metrics, replays[i].expected, replays[i].rounding);
    check.error = std::max(check.error, error);
    check.borderline_rows += replays[i].borderline ? 1 : 0;
    drift.join(replays[i].drift);
    if (!(error <= check.bound) && check.mismatch.empty())
      check.mismatch = describe_mismatch(job, rows[i], replays[i]);
  }
  if (job.precision() == Precision::kFp32 && !rows.empty()) check.drift = drift.shares();
  if (check.drift && check.mismatch.empty()) check.mismatch = describe_excess(*check.drift, gate);
  check.passed = check.mismatch.empty();
  return check;
}

}  // namespace headroom::backtest

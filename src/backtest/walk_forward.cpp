#include <algorithm>
#include <cmath>

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/analysis/windows.hpp"
#include "backtest/market/bounds.hpp"
#include "backtest/reference/ledger.hpp"
#include "backtest/reference/metrics.hpp"
#include "headroom/trace.hpp"
#include "runtime/execution.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom {
namespace backtest {
namespace {

void join(SweepCheck& all, const SweepCheck& next) {
  if (all.passed) all.mismatch = next.mismatch;
  all.passed = all.passed && next.passed;
  all.rows += next.rows;
  all.borderline_rows += next.borderline_rows;
  all.error = std::max(all.error, next.error);
  all.bound = next.bound;
  if (!next.drift) return;
  const Drift so_far = all.drift.value_or(Drift{});
  all.drift = {std::max(so_far.moved_fills, next.drift->moved_fills),
               std::max(so_far.trade_count, next.drift->trade_count),
               std::max(so_far.pnl_bps, next.drift->pnl_bps)};
}

constexpr double kSweepingShare = 0.9;

void train(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
           const SweepOptions& options, WalkForward& result) {
  SweepOptions each = options;
  each.top = 1;
  each.only_top = true;
  each.guards = false;
  const double step = kSweepingShare / static_cast<double>(result.folds.size());
  for (Fold& fold : result.folds) {
    const auto done = static_cast<double>(&fold - result.folds.data());
    each.progress = phase(options.progress, done * step, (done + 1) * step);
    each.start = bar_text(fold.train_begin);
    each.end = bar_text(fold.test_begin - 1);
    const SweepResult swept = sweep(prices, strategy, params, each);
    fold.winner = swept.pick(0);
    fold.in_sample = swept.rows[0];
    result.device = swept.device;
    result.seconds += swept.seconds;
    join(result.check, swept.check);
  }
}

std::vector<double> values_of(const Fold& fold) {
  std::vector<double> values;
  for (const Parameter& parameter : fold.winner) values.push_back(parameter.values[0]);
  return values;
}

void record_test_returns(const Ledger& ledger, std::vector<Fold>& folds) {
  double before = 0;
  for (Fold& fold : folds) {
    const double after =
        ledger.equity.log_growth(std::min(fold.test_end - folds[0].test_begin, ledger.equity.size()));
    fold.test_return = std::isinf(before) ? 0 : std::expm1(after - before);
    before = after;
  }
}

}  // namespace
}  // namespace backtest

WalkForward walk_forward(const PricesView& prices, const Strategy& strategy,
                         const std::vector<Parameter>& params, const Windows& windows,
                         const SweepOptions& options) {
  const NvtxRange nvtx("walk_forward");
  using namespace backtest;
  require_no_luck(options, " judges the winner of one sweep, and a walk-forward test has several");
  const Job whole(prices, strategy, params, options);
  WalkForward result{.combinations = whole.grid().size(), .fill = whole.fill(), .setting = whole.setting()};
  const std::size_t offset = result.setting.first_bar;
  result.folds = cut_folds(slice(prices, offset, result.setting.end_bar), windows);
  for (Fold& fold : result.folds) {
    for (std::size_t* bar : {&fold.train_begin, &fold.test_begin, &fold.test_end}) *bar += offset;
  }
  // Every window annualises by the periods per year of the whole series.
  SweepOptions common = options;
  common.periods_per_year = prices.time.empty() ? 0 : result.setting.periods_per_year;
  train(prices, strategy, params, common, result);

  const Execution reporter{.progress = options.progress};
  std::vector<Leg> legs;
  for (const Fold& fold : result.folds) legs.push_back({fold.test_begin, values_of(fold)});
  common.start = bar_text(result.folds[0].test_begin);
  const Job tested(prices, strategy, params, common);
  const Market& market = tested.market();
  // Each winner's rules see all the history before its window, and none of what follows a bar.
  Ledger ledger = replay_ledger(
      tested, legs, [&](double share) { reporter.report(kSweepingShare + (1 - kSweepingShare) * share); });
  record_test_returns(ledger, result.folds);
  result.out_of_sample = trace_of(tested, std::move(ledger));
  result.buy_and_hold = reference_metrics(market, buy_and_hold(market, tested.terms().terms(legs[0].values)));
  reporter.report(1);
  return result;
}

}  // namespace headroom

#include "headroom/each.hpp"

#include <algorithm>

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/basket/naming.hpp"
#include "backtest/sweep.hpp"
#include "base/stopwatch.hpp"

namespace headroom {
namespace {

using backtest::Job;
using backtest::naming;
using backtest::phase;

/// Calls study(index, options) for each symbol, with that symbol's part of the progress.
void for_each_symbol(const std::vector<SymbolView>& symbols, const SweepOptions& options, const auto& study) {
  SweepOptions own = options;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    own.progress = phase(options.progress, i, 1, symbols.size());
    naming(symbols[i].symbol, [&] { study(i, own); });
  }
}

/// Gives each thread whole symbols, since a short sweep is mostly planning and checking. Returns false, with
/// nothing done, if they are too few or too large for that.
bool sweep_together(const std::vector<SymbolView>& symbols, const Strategy& strategy,
                    const std::vector<Parameter>& params, const SweepOptions& options,
                    const std::function<void(std::size_t, SweepResult)>& take) {
  constexpr std::size_t kFewestSymbols = 8;
  constexpr std::size_t kMostBars = 100'000;
  constexpr std::size_t kMostRows = 1 << 15;
  constexpr std::size_t kSymbolsOfAThread = 8;  // Their results wait for `take`.
  const auto is_long = [](const SymbolView& own) { return own.prices.close.size() > kMostBars; };
  if (symbols.size() < kFewestSymbols || options.permutations > 0 || options.pbo ||
      std::ranges::any_of(symbols, is_long))
    return false;
  Execution execution;
  naming(symbols.front().symbol, [&] {
    const Job job(symbols.front().prices, strategy, params, options);
    backtest::require_valid_analysis(options);
    if (job.grid().size() > kMostRows) return;
    execution = plan_sweep(job, options, static_cast<double>(symbols.size()));
    execution.threads = threads_for_jobs(execution, job);
  });
  const auto threads = static_cast<std::size_t>(execution.threads);
  if (threads == 1 || 2 * symbols.size() < threads) return false;

  for (std::size_t first = 0; first < symbols.size();) {
    const std::size_t count = std::min(kSymbolsOfAThread * threads, symbols.size() - first);
    std::vector<SweepResult> results(count);
    std::vector<std::exception_ptr> refusals(count);
    execution.progress = phase(options.progress, first, count, symbols.size());
    share_tasks(count, execution.threads, execution,
                [&](std::size_t i, int /*thread*/, const Checkpoint& checkpoint) {
                  const Execution own = backtest::one_thread_of(execution, checkpoint);
                  SweepOptions alone = options;
                  alone.threads = 1;
                  alone.progress = own.progress;
                  try {
                    naming(symbols[first + i].symbol, [&] {
                      const Stopwatch preparing;
                      const Job job(symbols[first + i].prices, strategy, params, alone);
                      results[i] = sweep_on(own, job, alone, preparing.seconds());
                    });
                  } catch (const InputError&) {
                    // The first in order is reported, after the results before it.
                    refusals[i] = std::current_exception();
                  }
                });
    execution.report(1);
    for (std::size_t i = 0; i < count; ++i, ++first) {
      if (refusals[i]) std::rethrow_exception(refusals[i]);
      take(first, std::move(results[i]));
    }
  }
  return true;
}

}  // namespace

std::vector<SymbolView> views_of(const std::vector<SymbolPrices>& symbols) {
  std::vector<SymbolView> views;
  for (const auto& [symbol, prices] : symbols) views.push_back({symbol, prices});
  return views;
}

void sweep_each(const std::vector<SymbolView>& symbols, const Strategy& strategy,
                const std::vector<Parameter>& params, const SweepOptions& options,
                const std::function<void(std::size_t, SweepResult)>& take, const Spread& spread) {
  if (symbols.size() > 1 && !spread.resume.empty())
    throw InputError("a checkpoint holds the sweep of one symbol, not of several");
  if (spread.empty() && sweep_together(symbols, strategy, params, options, take)) return;
  for_each_symbol(symbols, options, [&](std::size_t i, const SweepOptions& own) {
    take(i, sweep(symbols[i].prices, strategy, params, own, spread));
  });
}

void walk_forward_each(const std::vector<SymbolView>& symbols, const Strategy& strategy,
                       const std::vector<Parameter>& params, const Windows& windows,
                       const SweepOptions& options,
                       const std::function<void(std::size_t, WalkForward)>& take) {
  for_each_symbol(symbols, options, [&](std::size_t i, const SweepOptions& own) {
    take(i, walk_forward(symbols[i].prices, strategy, params, windows, own));
  });
}

}  // namespace headroom

#include "headroom/each.hpp"

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/basket/naming.hpp"

namespace headroom {
namespace {

/// Calls study(index, options) for each symbol, with that symbol's part of the progress.
void for_each_symbol(const std::vector<SymbolView>& symbols, const SweepOptions& options, const auto& study) {
  const auto share = [&](std::size_t done) {
    return static_cast<double>(done) / static_cast<double>(symbols.size());
  };
  SweepOptions own = options;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    own.progress = backtest::phase(options.progress, share(i), share(i + 1));
    backtest::naming(symbols[i].symbol, [&] { study(i, own); });
  }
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

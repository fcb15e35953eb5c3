// The same sweep, or walk-forward test, on each of several symbols.
#pragma once

#include <functional>

#include "headroom/cluster.hpp"
#include "headroom/io.hpp"
#include "headroom/trace.hpp"

namespace headroom {

struct SymbolView {
  std::string symbol;
  PricesView prices;
};

/// Views of what `read_symbols` returns, which must outlive them.
std::vector<SymbolView> views_of(const std::vector<SymbolPrices>& symbols);

/// Both call `take` with each symbol's index and result, in order, and keep no result themselves. Progress
/// covers all the symbols. An InputError or NoAnswerError, also one from `take`, gains the symbol's name.
void sweep_each(const std::vector<SymbolView>& symbols, const Strategy& strategy,
                const std::vector<Parameter>& params, const SweepOptions& options,
                const std::function<void(std::size_t, SweepResult)>& take, const Spread& spread = {});
void walk_forward_each(const std::vector<SymbolView>& symbols, const Strategy& strategy,
                       const std::vector<Parameter>& params, const Windows& windows,
                       const SweepOptions& options,
                       const std::function<void(std::size_t, WalkForward)>& take);

}  // namespace headroom

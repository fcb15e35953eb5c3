#pragma once

#include <vector>

#include "headroom/trace.hpp"

namespace headroom::backtest {

/// The folds' bars. Throws InputError where the prices hold none.
std::vector<Fold> cut_folds(const PricesView& prices, const Windows& windows);

}  // namespace headroom::backtest

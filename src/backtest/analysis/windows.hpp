#pragma once

#include <vector>

#include "headroom/trace.hpp"

namespace headroom::backtest {

/// Cuts the prices into folds. Throws InputError if they are too short for one.
std::vector<Fold> cut_folds(const PricesView& prices, const Windows& windows);

}  // namespace headroom::backtest

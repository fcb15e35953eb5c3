// Puts the bars of different series on one clock.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/prices.hpp"

namespace headroom::backtest {

struct Aligned {
  std::vector<NamedColumn> columns;
  std::string warning;  ///< Empty unless the other series ends well before the prices.
};

/// The columns of `other` as `name.close` and so on, at the bars of `prices`. See `add_series`.
Aligned align(const PricesView& prices, std::string_view name, const PricesView& other);

/// The times, closes and clock of a basket. See `basket_of`.
Prices index_of(std::span<const std::string> symbols, std::span<const PricesView> members);

/// For each bar of a member, the basket's bar at the same time.
std::vector<int> places_in(const PricesView& basket, const PricesView& member);

}  // namespace headroom::backtest

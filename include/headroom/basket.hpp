// Prices of several symbols that one sweep reads together.
#pragma once

#include <string_view>
#include <vector>

#include "headroom/io.hpp"

namespace headroom {

/// Lets rules read `other` as `name.close`, `name.high` and so on. Each bar sees the latest bar of `other`
/// that has ended when it ends itself. Throws InputError if the two never overlap.
void add_series(Prices& prices, std::string_view name, const PricesView& other);

/// Joins symbols that have calendars and listing dates of their own. Whatever takes prices takes the result,
/// and pools the symbols, or rotates among them if the strategy has a score. Its own bars are an equally
/// weighted index, on every time that any symbol has.
Prices basket_of(std::vector<SymbolPrices> symbols);

}  // namespace headroom

// Gives the names in a rule their meaning. Each mistake is an input error with a caret under its place.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "backtest/grid.hpp"
#include "backtest/rules/expression.hpp"
#include "backtest/rules/rule.hpp"
#include "headroom/prices.hpp"

namespace headroom::backtest {

/// The columns, timeframes and parameters that the rules read.
struct Needs {
  std::vector<std::int64_t> timeframes;  ///< In seconds.
  /// The columns that are read of the bars, and then of each timeframe.
  std::array<std::set<Column>, 1 + kMostTimeframes> columns;
  std::set<std::size_t> parameters;
};

std::span<const double> column_of(const PricesView& prices, Column column);

Rule resolve_rule(const RuleText& text, const Grid& grid, const PricesView& prices, Needs& needs);

/// A condition on the parameters alone.
Rule resolve_filter(const RuleText& text, const Grid& grid);

}  // namespace headroom::backtest

// Gives the names in a rule their meaning. Each mistake is an input error with a caret under its place.
#pragma once

#include <array>
#include <cstdint>
#include <map>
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
  std::map<OwnColumn, int> own;  ///< With each one's index.
  std::optional<Column> funding;
  std::optional<int> flat_at;  ///< In minutes since midnight.

  Column add(const OwnColumn& column) {
    return own_column(own.try_emplace(column, static_cast<int>(own.size())).first->second);
  }
};

std::span<const double> column_of(const PricesView& prices, Column column);

Rule resolve_rule(const RuleText& text, const Grid& grid, const PricesView& prices, Needs& needs);

Value resolve_value(const RuleText& text, const Grid& grid, const PricesView& prices, Needs& needs);

/// The index of the user's column with that name, in any case if none has it exactly.
std::optional<std::size_t> find_given_column(const PricesView& prices, std::string_view name);

/// A condition on the parameters alone.
Rule resolve_filter(const RuleText& text, const Grid& grid);

}  // namespace headroom::backtest

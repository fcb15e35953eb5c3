// The built-in strategies, and the names that any strategy reads.
#include <fmt/format.h>

#include <set>

#include "backtest/market/calendar.hpp"
#include "backtest/terms.hpp"
#include "headroom/error.hpp"
#include "headroom/sweep.hpp"

namespace headroom {
namespace {

void gather_names(const backtest::Expression& node, std::set<std::string>& names) {
  if (node.kind == backtest::Expression::Kind::kName) names.insert(node.text);
  for (const backtest::Expression& operand : node.operands) gather_names(operand, names);
}

}  // namespace

std::vector<std::string> Strategy::columns(std::string_view series) const {
  std::set<std::string> names;
  for (const auto& [label, field] : backtest::kStrategyFields) {
    const std::string& text = this->*field;
    if (backtest::is_listing(text) || field == &Strategy::funding || field == &Strategy::rebalance) continue;
    try {
      gather_names(backtest::parse_expression({label, text}), names);
    } catch (const InputError&) {
      continue;  // The sweep reports the mistake.
    }
  }
  if (!funding.empty()) names.insert(funding);
  const std::string prefix = series.empty() ? "" : backtest::lower_case(series) + '.';
  std::vector<std::string> found;
  for (const std::string& name : names) {
    const std::string lowered = backtest::lower_case(name);
    if (lowered.starts_with(prefix) &&
        std::ranges::count(backtest::kColumnNames, lowered.substr(prefix.size())) == 0)
      found.push_back(name.substr(prefix.size()));
  }
  return found;
}

Strategy Strategy::named(std::string_view name, std::string_view timeframe) {
  if (name == "hma-hma3") {
    if (!timeframe.empty()) throw InputError("hma-hma3 has no higher timeframe; hma-hma3-mtf has");
    return {.long_rule = "hma3(n) > hma(n)", .short_rule = "hma3(n) < hma(n)"};
  }
  if (name != "hma-hma3-mtf")
    throw InputError(
        fmt::format("unknown strategy '{}'; the built-in ones are hma-hma3 and hma-hma3-mtf", name));
  if (timeframe.empty()) timeframe = "1h";
  if (!backtest::parse_timeframe(timeframe))
    throw InputError(fmt::format("a timeframe is written as 5m, 1h or 1d, not '{}'", timeframe));
  const auto both = [&](char side) {
    return fmt::format("hma3(n) {0} hma(n) and hma3(n)@{1} {0} hma(n)@{1}", side, timeframe);
  };
  return {.long_rule = both('>'),
          .short_rule = both('<'),
          .exit_long = fmt::format("not ({})", both('>')),
          .exit_short = fmt::format("not ({})", both('<'))};
}

}  // namespace headroom

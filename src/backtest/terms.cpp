#include "backtest/terms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backtest/grid.hpp"
#include "backtest/rules/expression.hpp"
#include "backtest/rules/indicators.hpp"
#include "headroom/error.hpp"

namespace headroom::backtest {
namespace {

struct Field {
  std::string_view name;
  std::string Strategy::* text;
  double Terms::* term;
  double limit;
};

constexpr std::array kFields{Field{"stop_loss", &Strategy::stop_loss, &Terms::stop_loss, 1},
                             Field{"take_profit", &Strategy::take_profit, &Terms::take_profit, 1000},
                             Field{"trailing_stop", &Strategy::trailing_stop, &Terms::trailing_stop, 1},
                             Field{"slippage", &Strategy::slippage, &Terms::slippage, 0.5},
                             Field{"max_bars", &Strategy::max_bars, &Terms::max_bars, kLongestLength}};

void require_in_range(const Field& field, const std::vector<double>& values) {
  for (const double value : values) {
    if (field.term == &Terms::max_bars) {
      if (value >= 1 && value <= field.limit && value == std::floor(value)) continue;
      throw InputError(fmt::format("max_bars is a whole number from 1 to {}, not {}", kLongestLength, value));
    }
    if (value >= 0 && value < field.limit) continue;
    throw InputError(fmt::format(
        "{} is {:g}% of the price, but must be at least 0 and under {:g}%; 2% is written 2% or 0.02",
        field.name, 100 * value, 100 * field.limit));
  }
}

/// The parameter that sweeps a term given as several values. One of that name may narrow them, as for a
/// trace.
std::size_t implied_parameter(Parameter given, std::vector<Parameter>& parameters) {
  const auto index = find_parameter(parameters, given.name);
  if (!index) {
    parameters.push_back(std::move(given));
    return parameters.size() - 1;
  }
  std::ranges::sort(given.values);
  for (const double value : parameters[*index].values) {
    if (!std::ranges::binary_search(given.values, value))
      throw InputError(fmt::format("{} is given twice, with different values", given.name));
  }
  return *index;
}

}  // namespace

TermSources::TermSources(const Strategy& strategy, std::vector<Parameter>& parameters) {
  for (const Field& field : kFields) {
    const std::string& text = strategy.*field.text;
    std::optional<std::size_t> index = find_parameter(parameters, text.empty() ? field.name : text);
    if (!index && is_identifier(text))
      throw InputError(
          fmt::format("{}: '{}' is neither a number nor a parameter with values", field.name, text));
    if (!index && !text.empty()) {
      Parameter given = Parameter::parse(fmt::format("{}={}", field.name, text));
      require_in_range(field, given.values);
      fixed_.*field.term = given.values.front();
      if (given.values.size() > 1) index = implied_parameter(std::move(given), parameters);
    }
    if (index) {
      require_in_range(field, parameters[*index].values);
      swept_.emplace_back(field.term, *index);
    }
    if (field.term == &Terms::slippage || (!index && fixed_.*field.term == 0)) continue;
    (field.term == &Terms::max_bars ? has_time_exit_ : has_stops_) = true;
  }
}

Terms TermSources::terms(const std::vector<double>& values) const {
  Terms terms = fixed_;
  for (const auto& [term, parameter] : swept_) terms.*term = values[parameter];
  return terms;
}

std::set<std::size_t> TermSources::parameters() const {
  std::set<std::size_t> used;
  for (const auto& source : swept_) used.insert(source.second);
  return used;
}

}  // namespace headroom::backtest

#include "backtest/terms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backtest/grid.hpp"
#include "backtest/rules/expression.hpp"
#include "backtest/rules/indicators.hpp"
#include "headroom/message.hpp"

namespace headroom::backtest {
namespace {

enum class Domain : std::uint8_t { kOfPrice, kWhole, kFee, kOfEquity, kPositive };

struct Field {
  std::string_view name;
  std::string Strategy::* text;
  double AllTerms::* term;
  Domain domain;
  double limit;
  std::optional<Gauge> gauge;  ///< For one that may be a series.
};

constexpr double kMostLeverage = 1000;

const std::array kFields{
    Field{"stop_loss", &Strategy::stop_loss, &AllTerms::stop_loss, Domain::kOfPrice, 1, kStopLossGauge},
    Field{"take_profit", &Strategy::take_profit, &AllTerms::take_profit, Domain::kOfPrice, 1000,
          kTakeProfitGauge},
    Field{"trailing_stop", &Strategy::trailing_stop, &AllTerms::trailing_stop, Domain::kOfPrice, 1,
          kTrailingGauge},
    Field{"slippage", &Strategy::slippage, &AllTerms::slippage, Domain::kOfPrice, 0.5},
    Field{"max_bars", &Strategy::max_bars, &AllTerms::max_bars, Domain::kWhole, kLongestLength},
    Field{"fee", &Strategy::fee, &AllTerms::fee, Domain::kFee, 0.5},
    Field{"size", &Strategy::size, &AllTerms::size, Domain::kOfEquity, kMostLeverage, kSizeGauge},
    Field{"risk", &Strategy::risk, &AllTerms::risk, Domain::kPositive, 1},
    Field{"leverage", &Strategy::leverage, &AllTerms::leverage, Domain::kPositive, kMostLeverage},
    Field{"hold", &Strategy::hold, &AllTerms::hold, Domain::kWhole, kLongestLength}};

void require_in_range(const Field& field, double value) {
  const auto require = [&](bool holds, std::string_view of, std::string_view least) {
    if (holds && value < field.limit) return;
    throw InputError(
        fmt::format("{} is {:g}% of {}, but must be {} and under {:g}%; 2% is written 2% or 0.02", field.name,
                    100 * value, of, least, 100 * field.limit));
  };
  switch (field.domain) {
    case Domain::kOfPrice:
      return require(value >= 0, "the price", "at least 0");
    case Domain::kFee:
      return require(value > -field.limit, "the traded value", "over -50%");
    case Domain::kOfEquity:
      return require(value >= 0, "equity", "at least 0");
    case Domain::kPositive:
      if (field.limit > 1 && !(value >= kLeastSize && value < field.limit))
        throw InputError(
            fmt::format("{} must be above 0 and under {}, not {}", field.name, field.limit, value));
      return require(value >= kLeastSize, "equity", "above 0");
    case Domain::kWhole:
      if (value >= 1 && value <= field.limit && value == std::floor(value)) return;
      throw InputError(
          fmt::format("{} is a whole number from 1 to {}, not {}", field.name, kLongestLength, value));
  }
}

/// A parameter named as a term sweeps it. A rule may have its own `size` or `risk`, which is then no term.
bool takes_its_namesake(const Field& field, const Strategy& strategy) {
  const bool is_common_word = field.domain != Domain::kOfPrice && field.term != &AllTerms::max_bars;
  return !is_common_word || std::ranges::count(strategy.columns(), field.name) == 0;
}

/// Most text that is no fee is a mistyped number, for which a rule's errors would be riddles.
void require_a_parameter(const RuleText& fee, const Grid& grid) {
  const std::vector<std::string> names = Strategy{.fee = std::string(fee.text)}.columns();
  if (std::ranges::any_of(names, [&](const std::string& name) { return grid.find(name).has_value(); }))
    return;
  throw OptionError(
      {{OptionName{"fee"},
        fmt::format(
            " is a percentage or a fraction, as 0.045% or 0.00045, several of them or a parameter, not '{}'",
            fee.text)}});
}

Column funding_column(const std::string& name, const PricesView& prices, Needs& needs) {
  const auto given = find_given_column(prices, name);
  if (!given) throw OptionError({{OptionName{"funding", name}, " names no column of numbers in the prices"}});
  return needs.add({.given = *given});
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

bool is_listing(std::string_view text) {
  return !is_identifier(text) && text.find_first_not_of("0123456789.,:%eE+- ") == std::string_view::npos;
}

TermSources::TermSources(const Strategy& strategy, std::vector<Parameter>& parameters, double fee)
    : has_stake_(strategy.reenter || !strategy.funding.empty() || !strategy.flat_at.empty()) {
  fixed_.fee = fee;
  fixed_.reenters = strategy.reenter;
  std::set<std::string_view> given;
  for (const Field& field : kFields) {
    const std::string& text = strategy.*field.text;
    std::optional<std::size_t> index = find_parameter(parameters, text.empty() ? field.name : text);
    if (text.empty() && !(index && takes_its_namesake(field, strategy))) continue;
    if (!index && !is_listing(text)) {
      expressions_.push_back(&field - kFields.data());
    } else if (!index) {
      Parameter listed = Parameter::parse(fmt::format("{}={}", field.name, text));
      for (const double value : listed.values) require_in_range(field, value);
      fixed_.*field.term = listed.values.front();
      if (listed.values.size() > 1) index = implied_parameter(std::move(listed), parameters);
      if (!index && field.domain == Domain::kOfPrice && fixed_.*field.term == 0) continue;
    }
    given.insert(field.name);
    if (!index) continue;
    for (const double value : parameters[*index].values) require_in_range(field, value);
    swept_.emplace_back(field.term,
                        Value{.kind = Value::Kind::kParameter, .index = *index, .parameters = {*index}});
  }
  has_stops_ =
      given.contains("stop_loss") || given.contains("take_profit") || given.contains("trailing_stop");
  has_time_exit_ = given.contains("max_bars");
  sets_sizes_ = given.contains("size") || given.contains("risk") || given.contains("leverage");
  has_stake_ = has_stake_ || sets_sizes_ || given.contains("fee");
  if (given.contains("risk") && given.contains("size"))
    throw OptionError({{OptionName{"risk"}, " sets the size, so it cannot go with ", OptionName{"size"}}});
  if (given.contains("risk") && !given.contains("stop_loss"))
    throw OptionError(
        {{OptionName{"risk"}, " is what the stop loses, so it needs ", OptionName{"stop_loss"}}});
  if (given.contains("hold") == strategy.score.empty() ||
      (strategy.score.empty() && !strategy.rebalance.empty()))
    throw OptionError({{"a rotation needs both ", OptionName{"score"}, " and ", OptionName{"hold"}}});
}

void TermSources::resolve(const Strategy& strategy, const Grid& grid, const PricesView& prices,
                          Needs& needs) {
  for (const std::size_t index : expressions_) {
    const Field& field = kFields.at(index);
    const RuleText text{field.name, strategy.*field.text};
    if (field.term == &AllTerms::fee) require_a_parameter(text, grid);
    Value value = resolve_value(text, grid, prices, needs);
    if (!value.is_series) {
      grid.for_each_case(value.parameters,
                         [&](const auto& values) { require_in_range(field, value.scalar(values)); });
      swept_.emplace_back(field.term, std::move(value));
    } else if (field.gauge) {
      gauges_.at(*field.gauge) = std::move(value);
      has_stake_ = true;
    } else {
      text.reject(0, "this must be made of numbers and parameters");
    }
  }
  if (sets_sizes_) check_sizes(grid);
  if (!strategy.score.empty())
    gauges_[kScoreGauge] = resolve_value({"score", strategy.score}, grid, prices, needs);
  if (!strategy.funding.empty()) needs.funding = funding_column(strategy.funding, prices, needs);
  if (strategy.flat_at.empty()) return;
  needs.flat_at = parse_clock_minutes(strategy.flat_at);
  if (!needs.flat_at)
    throw OptionError({{OptionName{"flat_at", strategy.flat_at}, " is no time of day, such as 15:55"}});
}

void TermSources::check_sizes(const Grid& grid) {
  double largest = 0;
  double most_leverage = 0;
  grid.for_each_case(parameters(), [&](const std::vector<double>& values) {
    const AllTerms own = terms(values);
    if (own.risk > 0 && own.stop_loss == 0 && !gauges_[kStopLossGauge])
      throw OptionError(
          {{OptionName{"risk"}, " is what the stop loses, so ", OptionName{"stop_loss"}, " cannot be 0"}});
    if (std::isfinite(own.size)) largest = std::max(largest, own.size);
    most_leverage = std::max(most_leverage, own.leverage);
  });
  if (largest > most_leverage)
    warning_ = fmt::format("a size of {:g} is cut to the leverage, which is {:g}", largest, most_leverage);
}

AllTerms TermSources::terms(const std::vector<double>& values) const {
  AllTerms terms = fixed_;
  for (const auto& [term, value] : swept_) terms.*term = value.scalar(values);
  return terms;
}

std::set<std::size_t> TermSources::parameters() const {
  std::set<std::size_t> used;
  for (const auto& [term, value] : swept_) used.insert(value.parameters.begin(), value.parameters.end());
  return used;
}

}  // namespace headroom::backtest

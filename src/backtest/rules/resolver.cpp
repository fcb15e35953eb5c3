#include "backtest/rules/resolver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "backtest/market/calendar.hpp"

namespace headroom::backtest {
namespace {

using Kind = Value::Kind;

struct Function {
  std::string_view name;
  Kind kind;
  std::size_t operands;
};

constexpr std::array kFunctions{Function{"+", Kind::kAdd, 2},      Function{"-", Kind::kSubtract, 2},
                                Function{"*", Kind::kMultiply, 2}, Function{"/", Kind::kDivide, 2},
                                Function{"abs", Kind::kAbs, 1},    Function{"sqrt", Kind::kSqrt, 1},
                                Function{"min", Kind::kMin, 2},    Function{"max", Kind::kMax, 2},
                                Function{"lag", Kind::kLag, 2},    Function{"log", Kind::kLog, 1}};

const PricesView kNoPrices;

bool is_condition(const Expression& node) {
  return node.kind == Expression::Kind::kCall &&
         (is_keyword(node.text) || node.text.find_first_of("<>=") != std::string::npos);
}

Value arithmetic(const Function& function, std::vector<Value> operands) {
  Value value = made_of(function.kind, function.name, std::move(operands));
  const Value& a = value.operands.front();
  const Value& b = value.operands.back();
  if (!value.is_series) return value;
  if (value.kind == Kind::kAdd || value.kind == Kind::kSubtract) value.cancels = true;
  if (value.kind == Kind::kSubtract) value.near_price = a.near_price && !b.near_price;
  if (value.kind == Kind::kSqrt || value.kind == Kind::kLog || (value.kind == Kind::kDivide && b.is_series)) {
    value.near_price = a.near_price && !b.near_price;  // As in a mean of prices weighted by volume.
    value.has_gaps = true;
  }
  if (value.kind == Kind::kSqrt || value.kind == Kind::kLog) value.cancels = value.kind == Kind::kLog;
  return value;
}

Rule logic(Rule::Kind kind, std::vector<Rule> operands) {
  return {.kind = kind, .operands = std::move(operands)};
}

/// Every relation is made of "above" and "below", which are undefined together.
Rule relation(std::string_view name, const std::vector<Value>& sides) {
  const Rule above{.kind = Rule::Kind::kAbove, .sides = sides};
  const Rule below{.kind = Rule::Kind::kBelow, .sides = sides};
  if (name == ">" || name == "<") return name == ">" ? above : below;
  if (name == ">=" || name == "<=") return logic(Rule::Kind::kNot, {name == ">=" ? below : above});
  if (name == "!=") return logic(Rule::Kind::kOr, {above, below});
  if (name == "==") return logic(Rule::Kind::kNot, {relation("!=", sides)});
  const Rule& now = name == "crosses_above" ? above : below;
  Rule before = now;
  before.a_bar_ago = true;
  Rule crossing = logic(Rule::Kind::kAnd, {now, logic(Rule::Kind::kNot, {before})});
  crossing.is_crossing = true;
  return crossing;
}

/// Says what is wrong with a number, if anything. Only a computed number may be rounded.
std::string objection(Argument::Kind kind, double number, bool computed) {
  const bool whole = number == std::floor(number);
  const int longest = kind == Argument::Kind::kLength ? kLongestLength : kLongestShortLength;
  if (kind <= Argument::Kind::kShortLength && !(number > 0 && number <= longest && (whole || computed)))
    return fmt::format("a length is a whole number from 1 to {}, not {}", longest, number);
  if (kind == Argument::Kind::kLag && !(number >= 0 && number <= kLongestLength && (whole || computed)))
    return fmt::format("a lag is a whole number of bars from 0 to {}, not {}", kLongestLength, number);
  if (kind == Argument::Kind::kPositive && !(number > 0))
    return fmt::format("this must be positive, not {}", number);
  if (kind == Argument::Kind::kDivisor && !std::isfinite(1 / number)) return "this divides by zero";
  return std::isfinite(number) ? "" : fmt::format("this comes to {}", number);
}

class Resolver {
 public:
  /// Without prices, only parameters may be named.
  Resolver(const RuleText& rule, const Grid& grid, const PricesView* prices, Needs& needs)
      : rule_(rule), grid_(grid), prices_(prices), needs_(needs) {}

  Rule condition(const Expression& node) {
    if (!is_condition(node)) {
      value(node);
      rule_.reject(node.column, "expected a condition: compare this with >, <, >=, <=, == or !=");
    }
    if (node.text == "not" && node.operands.size() == 1)
      return logic(Rule::Kind::kNot, {condition(node.operands[0])});
    require_operands(node, 2);
    if (node.text == "and" || node.text == "or") {
      return logic(node.text == "and" ? Rule::Kind::kAnd : Rule::Kind::kOr,
                   {condition(node.operands[0]), condition(node.operands[1])});
    }
    if (is_keyword(node.text)) require_prices(node);
    return relation(node.text, {operand(node.operands[0]), operand(node.operands[1])});
  }

  Value operand(const Expression& node) {
    Value found = value(node);
    if (!found.is_series && prices_ != nullptr) require(Argument::Kind::kNumber, found, node);
    return found;
  }

 private:
  Value value(const Expression& node) {
    if (is_condition(node)) rule_.reject(node.column, "expected a value here, not a condition");
    const bool is_suffix = node.kind == Expression::Kind::kTimeframe || node.text == "lag";
    if (is_suffix && !node.operands.empty() && is_condition(node.operands[0])) {
      rule_.reject(node.column,
                   "a lag or a timeframe goes on each side of a comparison, as in close@1h > sma(n)@1h");
    }
    if (node.kind == Expression::Kind::kNumber) return number_value(node.number);
    if (node.kind == Expression::Kind::kName) return named(node);
    if (node.kind == Expression::Kind::kTimeframe) return on_timeframe(node);
    if (node.text == "-" && node.operands.size() == 1)
      return arithmetic(kFunctions[2], {number_value(-1), value(node.operands[0])});
    if (const auto* found = std::ranges::find(kFunctions, node.text, &Function::name);
        found != kFunctions.end())
      return function(*found, node);
    if (node.text == "if") return conditional(node);
    if (const Indicator* found = find_indicator(node.text)) return indicator(*found, node);
    rule_.reject(node.column,
                 fmt::format("unknown indicator '{}'; there are {}", node.text, indicator_names()));
  }

  Value named(const Expression& node) {
    if (const auto bound = bound_.find(node.text); bound != bound_.end()) return bound->second;
    const auto given = find_given_column(prices_ == nullptr ? kNoPrices : *prices_, node.text);
    if (const auto index = node.is_quoted ? std::nullopt : grid_.find(node.text)) {
      if (given && prices_->columns[*given].name == node.text) {
        rule_.reject(node.column, fmt::format("'{0}' is both a column and a parameter: rename the parameter, "
                                              "or write `{0}` for the column",
                                              node.text));
      }
      needs_.parameters.insert(*index);
      return {.kind = Kind::kParameter, .index = *index, .parameters = {*index}, .spelling = node.text};
    }
    const std::string name = lower_case(node.text);
    if (const auto* found = std::ranges::find(kColumnNames, name); found != kColumnNames.end())
      return column(static_cast<Column>(found - kColumnNames.begin()), node);
    const Indicator* built_in = node.is_quoted ? nullptr : find_indicator(name);
    if (built_in != nullptr && given) {
      rule_.reject(node.column,
                   fmt::format("'{0}' is both a column and built in: write `{0}` for the column, "
                               "or else {1}()",
                               node.text, name));
    }
    if (built_in != nullptr) return indicator(*built_in, node);
    if (given) return given_column(*given, node);
    if (const std::size_t dot = name.find('.'); dot != std::string::npos && !node.is_quoted) {
      rule_.reject(node.column, fmt::format("no other series named '{}' with a column '{}' was given",
                                            name.substr(0, dot), name.substr(dot + 1)));
    }
    rule_.reject(
        node.column,
        fmt::format("{}'{}' is neither a price nor a parameter with values",
                    prices_ == nullptr ? "" : "no column of numbers has this name, and ", node.text));
  }

  Value given_column(std::size_t index, const Expression& node) {
    const std::string name = lower_case(node.text);
    for (const std::string_view part : {".open", ".high", ".low", ".volume"}) {
      if (axis_ != 0 && name.ends_with(part))
        rule_.reject(node.column, "another series has only its close on a timeframe: give it as longer bars");
    }
    return own_value({.axis = axis_, .given = index}, fmt::format("`{}`", index), {}, node);
  }

  /// It takes a column for each setting of its arguments.
  Value own_value(OwnColumn column, std::string_view name, std::vector<Value> arguments,
                  const Expression& node) {
    constexpr std::size_t kMostOwnColumns = 100'000;
    Value value = made_of(Kind::kOwnColumn, name, std::move(arguments));
    const auto columns = std::make_shared<std::map<std::vector<double>, Column>>();
    grid_.for_each_case(value.parameters, [&](const std::vector<double>& values) {
      column.numbers.clear();
      for (const Value& argument : value.operands) column.numbers.push_back(argument.scalar(values));
      columns->try_emplace(column.numbers, needs_.add(column));
      if (needs_.own.size() > kMostOwnColumns)
        rule_.reject(node.column,
                     fmt::format("the limit is {} settings of sar and supertrend", kMostOwnColumns));
    });
    value.own_columns = columns;
    value.is_series = value.has_gaps = true;
    return value;
  }

  Value conditional(const Expression& node) {
    require_prices(node);
    if (node.operands.size() != 3) rule_.reject(node.column, "write if(condition, value, otherwise)");
    const Rule test = condition(node.operands[0]);
    Value yes = operand(node.operands[1]);
    return bounded(chosen_by(test, std::move(yes), operand(node.operands[2])), node);
  }

  /// Formulas and conditions repeat their operands, so nesting them multiplies a value's size.
  [[nodiscard]] Value bounded(Value value, const Expression& node) const {
    constexpr std::size_t kLongestSpelling = 20'000;
    if (bound_.empty() && value.spelling.size() > kLongestSpelling)
      rule_.reject(node.column, "this nests too many indicators and conditions");
    return value;
  }

  Value column(Column which, const Expression& node) {
    require_prices(node);
    const auto index = static_cast<std::size_t>(which);
    if (column_of(*prices_, which).empty())
      rule_.reject(node.column, fmt::format("the prices have no {} column", kColumnNames.at(index)));
    needs_.columns.at(axis_).insert(which);
    return {.kind = Kind::kColumn,
            .index = index,
            .spelling = std::string(kColumnNames.at(index)),
            .is_series = true,
            .near_price = which != Column::kVolume};
  }

  Value function(const Function& function, const Expression& node) {
    require_operands(node, function.operands);
    std::vector<Value> operands;
    for (const Expression& inner : node.operands) operands.push_back(value(inner));
    if (function.kind == Kind::kLag) {
      if (!operands[0].is_series)
        rule_.reject(node.column, "only a price or an indicator has earlier values");
      require(Argument::Kind::kLag, operands[1], node.operands[1]);
    } else if (operands.front().is_series != operands.back().is_series) {
      const std::size_t plain = operands.front().is_series ? 1 : 0;
      const bool divides = function.kind == Kind::kDivide && plain == 1;
      require(divides ? Argument::Kind::kDivisor : Argument::Kind::kNumber, operands[plain],
              node.operands[plain]);
    }
    return arithmetic(function, std::move(operands));
  }

  /// The sources, of which there is at least the close, and then every argument.
  std::vector<Value> operands_of(const Indicator& indicator, const Expression& node) {
    const std::string usage = "write " + indicator.signature();
    std::vector<Value> operands;
    for (const Expression& inner : node.operands) operands.push_back(value(inner));
    std::size_t given = 0;
    const std::size_t sources = std::max<std::size_t>(indicator.sources, 1);
    while (given < std::min(sources, operands.size()) && operands[given].is_series) ++given;
    if (given > indicator.sources) rule_.reject(node.operands[0].column, usage);
    if (given + 1 < sources) rule_.reject(node.column, usage);
    if (given < sources) operands.insert(operands.begin(), column(Column::kClose, node));
    for (const Column which : indicator.reads) column(which, node);
    const std::size_t count = indicator.arguments.size();
    if (operands.size() > count + sources) rule_.reject(node.operands[count + given].column, usage);
    for (std::size_t i = 0; i < count; ++i) {
      const Argument& argument = indicator.arguments[i];
      if (i + sources < operands.size()) {
        require(argument.kind, operands[i + sources], node.operands[i + given]);
      } else if (argument.fallback) {
        operands.push_back(number_value(*argument.fallback));
      } else {
        rule_.reject(node.column, fmt::format("{0} needs a length, as in {0}(20)", indicator.name));
      }
    }
    return operands;
  }

  /// Its operands and columns have been checked, so nothing in the formula is rejected.
  Value by_formula(const Indicator& indicator, std::vector<Value> operands) {
    std::map<std::string, Value> names;
    const std::size_t sources = operands.size() - indicator.arguments.size();
    for (std::size_t i = 0; i < operands.size(); ++i)
      names.emplace(std::string(1, i < sources ? "xy"[i] : "nm"[i - sources]), std::move(operands[i]));
    std::swap(names, bound_);
    Value result = value(parse_expression({indicator.name, indicator.formula}));
    std::swap(names, bound_);
    return result;
  }

  Value indicator(const Indicator& indicator, const Expression& node) {
    std::vector<Value> operands = operands_of(indicator, node);
    if (!indicator.formula.empty()) return bounded(by_formula(indicator, std::move(operands)), node);
    if (indicator.own) {
      if (*indicator.own <= OwnColumn::Kind::kVwap && prices_->time.empty())
        rule_.reject(node.column, fmt::format("{} needs prices with times", indicator.name));
      operands.erase(operands.begin());
      Value result = own_value({*indicator.own, axis_}, indicator.name, std::move(operands), node);
      result.near_price = indicator.scale == Indicator::Scale::kLevel;
      return result;
    }
    Value result = made_of(Kind::kIndicator, indicator.name, std::move(operands));
    result.indicator = &indicator;
    if (indicator.scale == Indicator::Scale::kOvershoot && !result.near_price) result.cancels = true;
    if (indicator.scale == Indicator::Scale::kLevel || indicator.scale == Indicator::Scale::kOvershoot)
      return result;
    result.near_price = false;
    result.cancels = indicator.scale == Indicator::Scale::kSpread;
    return result;
  }

  Value on_timeframe(const Expression& node) {
    require_prices(node);
    const auto seconds = parse_timeframe(node.text);
    if (!seconds) rule_.reject(node.column, "expected a timeframe such as 30s, 5m, 1h, 1d or 1w");
    if (axis_ != 0) rule_.reject(node.column, "one timeframe cannot stand inside another");
    if (prices_->time.empty()) rule_.reject(node.column, "a timeframe needs prices with times");
    const std::size_t frame = std::ranges::find(needs_.timeframes, *seconds) - needs_.timeframes.begin();
    if (frame == kMostTimeframes)
      rule_.reject(node.column, fmt::format("the limit is {} timeframes", kMostTimeframes));
    if (frame == needs_.timeframes.size()) needs_.timeframes.push_back(*seconds);
    axis_ = frame + 1;
    Value inner = value(node.operands[0]);
    axis_ = 0;
    if (!inner.is_series)
      rule_.reject(node.column, "a timeframe follows a price or an indicator, as in sma(n)@1h");
    Value result = made_of(node.closed ? Kind::kClosedTimeframe : Kind::kTimeframe,
                           fmt::format("@{}{}", frame, node.closed ? "closed" : ""), {std::move(inner)});
    result.index = frame;
    return result;
  }

  void require(Argument::Kind kind, const Value& number, const Expression& node) const {
    if (number.is_series) rule_.reject(node.column, "this must be made of numbers and parameters");
    grid_.for_each_case(number.parameters, [&](const std::vector<double>& values) {
      const std::string problem = objection(kind, number.scalar(values), !number.operands.empty());
      if (!problem.empty()) rule_.reject(node.column, problem);
    });
  }

  void require_operands(const Expression& node, std::size_t count) const {
    if (node.operands.size() != count)
      rule_.reject(node.column,
                   fmt::format("{} takes {}", node.text, count == 1 ? "one value" : "two values"));
  }

  void require_prices(const Expression& node) const {
    if (prices_ == nullptr) rule_.reject(node.column, "only parameters and numbers can prune the grid");
  }

  RuleText rule_;
  const Grid& grid_;
  const PricesView* prices_;
  Needs& needs_;
  std::size_t axis_ = 0;
  std::map<std::string, Value> bound_;  ///< The names of the formula that is being resolved.
};

}  // namespace

std::span<const double> column_of(const PricesView& prices, Column column) {
  return std::array{prices.open, prices.high, prices.low, prices.close, prices.volume}.at(
      static_cast<std::size_t>(column));
}

Rule resolve_rule(const RuleText& text, const Grid& grid, const PricesView& prices, Needs& needs) {
  return Resolver(text, grid, &prices, needs).condition(parse_expression(text));
}

Value resolve_value(const RuleText& text, const Grid& grid, const PricesView& prices, Needs& needs) {
  return Resolver(text, grid, &prices, needs).operand(parse_expression(text));
}

std::optional<std::size_t> find_given_column(const PricesView& prices, std::string_view name) {
  auto found = std::ranges::find(prices.columns, name, &NamedColumnView::name);
  if (found == prices.columns.end()) {
    found = std::ranges::find(prices.columns, lower_case(name),
                              [](const NamedColumnView& column) { return lower_case(column.name); });
  }
  return found == prices.columns.end() ? std::nullopt
                                       : std::optional<std::size_t>(found - prices.columns.begin());
}

Rule resolve_filter(const RuleText& text, const Grid& grid) {
  Needs unused;
  return Resolver(text, grid, nullptr, unused).condition(parse_expression(text));
}

}  // namespace headroom::backtest

// A rule whose names are resolved: what the planner and the reference both start from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backtest/rules/indicators.hpp"
#include "backtest/signals/primitives.hpp"

namespace headroom::backtest {

struct Value {
  enum class Kind : std::uint8_t {
    kNumber,
    kParameter,
    kColumn,
    kOwnColumn,  ///< Its operands are its arguments, if it has any.
    kIndicator,  ///< Its operands are the source, then the arguments.
    kLag,
    kTimeframe,
    kClosedTimeframe,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kAbs,
    kMin,
    kMax,
    kSqrt,
    kLog,
    kAbove,  ///< A comparison as a number: 1 where it is true, -1 where false and 0 where undefined.
    kIf,     ///< Its operands are such a number, then the value where it is true, and where false.
  };

  Kind kind = Kind::kNumber;
  double number = 0;
  std::size_t index = 0;  ///< Of a parameter, column or timeframe.
  const Indicator* indicator = nullptr;
  std::vector<Value> operands;
  std::shared_ptr<const std::map<std::vector<double>, Column>> own_columns;  ///< By the arguments' values.

  std::set<std::size_t> parameters;  ///< Every parameter that it depends on.
  std::string spelling;              ///< Equal values are spelled alike.
  bool is_series = false;
  bool near_price = false;
  bool cancels = false;   ///< It holds a sum, so its tie band scales with the terms, not the result.
  bool has_gaps = false;  ///< It may be undefined even after its start.

  /// Evaluates a value that is not a series, given the values of all parameters.
  [[nodiscard]] double scalar(const std::vector<double>& values) const;
};

Value number_value(double number);

struct Rule {
  enum class Kind : std::uint8_t { kAbove, kBelow, kAnd, kOr, kNot };

  Kind kind = Kind::kAbove;
  bool a_bar_ago = false;
  bool is_crossing = false;
  std::vector<Value> sides;  ///< Of a comparison.
  std::vector<Rule> operands;

  /// Evaluates a rule that compares no series. It is empty if the answer depends on an undefined value.
  [[nodiscard]] std::optional<bool> holds(const std::vector<double>& values) const;
  /// Whether it can be true, or if `negated` false, only on the bar of a crossing.
  [[nodiscard]] bool is_event(bool negated = false) const;
};

/// Makes a value that inherits its operands' parameters and properties.
Value made_of(Value::Kind kind, std::string_view name, std::vector<Value> operands);

/// `yes` where the condition is true, and `no` where it is false.
Value chosen_by(const Rule& condition, Value yes, Value no);

/// Long, short, exit-long and exit-short, in that order wherever there are four.
inline constexpr int kRules = 4;

}  // namespace headroom::backtest

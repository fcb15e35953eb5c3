#include "backtest/rules/rule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace headroom::backtest {
namespace {

/// With true as 1, undefined as 0 and false as -1, `and` is the minimum and `or` the maximum.
Value truth_of(const Rule& rule) {
  if (rule.kind == Rule::Kind::kNot)
    return made_of(Value::Kind::kMultiply, "*", {number_value(-1), truth_of(rule.operands[0])});
  if (rule.sides.empty()) {
    const bool both = rule.kind == Rule::Kind::kAnd;
    return made_of(both ? Value::Kind::kMin : Value::Kind::kMax, both ? "min" : "max",
                   {truth_of(rule.operands[0]), truth_of(rule.operands[1])});
  }
  const std::size_t upper = rule.kind == Rule::Kind::kAbove ? 0 : 1;
  Value truth = made_of(Value::Kind::kAbove, ">", {rule.sides[upper], rule.sides[1 - upper]});
  truth.is_series = true;
  truth.near_price = truth.cancels = false;
  return rule.a_bar_ago ? made_of(Value::Kind::kLag, "lag", {std::move(truth), number_value(1)}) : truth;
}

}  // namespace

double Value::scalar(const std::vector<double>& values) const {
  if (operands.empty()) return kind == Kind::kParameter ? values[index] : number;
  const double a = operands.front().scalar(values);
  if (kind == Kind::kLog) return std::log(a);
  if (operands.size() == 1) return kind == Kind::kAbs ? std::abs(a) : std::sqrt(a);
  const double b = operands.back().scalar(values);
  switch (kind) {
    case Kind::kAdd:
      return a + b;
    case Kind::kSubtract:
      return a - b;
    case Kind::kMultiply:
      return a * b;
    case Kind::kDivide:
      return a / b;
    case Kind::kMin:
      return std::min(a, b);
    default:
      return std::max(a, b);
  }
}

Value number_value(double number) { return {.number = number, .spelling = fmt::to_string(number)}; }

Value made_of(Value::Kind kind, std::string_view name, std::vector<Value> operands) {
  Value value{.kind = kind, .operands = std::move(operands), .spelling = fmt::format("{}(", name)};
  for (const Value& operand : value.operands) {
    value.parameters.insert(operand.parameters.begin(), operand.parameters.end());
    value.spelling += operand.spelling + (&operand == &value.operands.back() ? ')' : ',');
    value.is_series |= operand.is_series;
    value.near_price |= operand.near_price;
    value.cancels |= operand.cancels;
    value.has_gaps |= operand.has_gaps;
  }
  return value;
}

Value chosen_by(const Rule& condition, Value yes, Value no) {
  Value value = made_of(Value::Kind::kIf, "if", {truth_of(condition), std::move(yes), std::move(no)});
  value.has_gaps = true;
  return value;
}

std::optional<bool> Rule::holds(const std::vector<double>& values) const {
  if (!operands.empty()) {
    const std::optional<bool> first = operands[0].holds(values);
    if (kind == Kind::kNot) return first ? std::optional(!*first) : first;
    const bool decisive = kind == Kind::kOr;
    if (first == decisive) return first;
    const std::optional<bool> second = operands[1].holds(values);
    return first || second == decisive ? second : first;
  }
  const double left = sides[0].scalar(values);
  const double right = sides[1].scalar(values);
  if (!std::isfinite(left) || !std::isfinite(right)) return std::nullopt;
  return (kind == Kind::kAbove ? left - right : right - left) >
         kTieBand * std::min(std::abs(left), std::abs(right));
}

bool Rule::is_event(bool negated) const {
  if (is_crossing || operands.empty()) return is_crossing && !negated;
  if (kind == Kind::kNot) return operands[0].is_event(!negated);
  const bool first = operands[0].is_event(negated);
  const bool second = operands[1].is_event(negated);
  return (kind == Kind::kAnd) != negated ? first || second : first && second;
}

}  // namespace headroom::backtest

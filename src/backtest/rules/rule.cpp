#include "backtest/rules/rule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace headroom::backtest {

double Value::scalar(const std::vector<double>& values) const {
  if (operands.empty()) return kind == Kind::kParameter ? values[index] : number;
  const double a = operands.front().scalar(values);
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

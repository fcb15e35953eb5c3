#include "backtest/planning/circuit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "headroom/error.hpp"

namespace headroom::backtest {
namespace {

using Code = Gate::Code;

/// A sum that may cancel goes left, where the tie band is. Else the faster-varying side goes right, where
/// neighbouring combinations share cache lines. It also makes `a > b` and `b > a` one comparison.
bool belongs_right(const Value& value, const Value& other) {
  const auto key = [](const Value& v) {
    return std::tuple(!v.cancels, v.parameters.empty() ? std::size_t{0} : *v.parameters.rbegin() + 1,
                      v.spelling);
  };
  return key(value) > key(other);
}

void require_shallow(const std::vector<Gate>& gates) {
  int depth = 0;
  for (const Gate& gate : gates) {
    depth += gate.code == Code::kAnd || gate.code == Code::kOr ? -1 : 1;
    if (depth > kDeepestStack)
      throw InputError(fmt::format("a rule nests and and or more than {} deep", kDeepestStack));
  }
}

}  // namespace

Circuit::Circuit(const Rules& rules) : rule_count_(rules[2] || rules[3] ? kRules : 2) {
  for (std::size_t i = 0; i < rules.size(); ++i) {
    if (rules[i]) emit(*rules[i], false, gates_[i]);
    require_shallow(gates_[i]);
  }
}

void Circuit::emit(const Rule& rule, bool negated, std::vector<Gate>& gates) {
  if (rule.kind == Rule::Kind::kNot) return emit(rule.operands[0], !negated, gates);
  const Gate both{negated ? Code::kOr : Code::kAnd};
  const Gate either{negated ? Code::kAnd : Code::kOr};
  for (const Rule& operand : rule.operands) emit(operand, negated, gates);
  if (rule.sides.empty()) return gates.push_back(rule.kind == Rule::Kind::kAnd ? both : either);
  const bool swaps = belongs_right(rule.sides[0], rule.sides[1]);
  const Value& first = rule.sides[swaps ? 1 : 0];
  const Value& second = rule.sides[swaps ? 0 : 1];
  const bool below = (rule.kind == Rule::Kind::kBelow) != swaps;
  const Code code = rule.a_bar_ago ? Code::kReadEarlier : Code::kRead;
  gates.push_back({code, below, negated, pair_of(first, second)});
  // Where both cancel, each must lie outside the other's band.
  if (second.cancels) gates.insert(gates.end(), {{code, !below, negated, pair_of(second, first)}, both});
  // NaN is neither above nor below, so a negated comparison must also test that each side is above -1e300.
  for (const Value& side : rule.sides) {
    if (negated && side.has_gaps)
      gates.insert(gates.end(), {{.code = code, .index = pair_of(side, number_value(-1e300))}, {Code::kAnd}});
  }
}

int Circuit::pair_of(const Value& left, const Value& right) {
  auto pair = std::ranges::find_if(pairs_, [&](const Pair& known) {
    return known.left.spelling == left.spelling && known.right.spelling == right.spelling;
  });
  if (pair == pairs_.end()) pair = pairs_.insert(pair, {left, right});
  return static_cast<int>(pair - pairs_.begin());
}

bool Circuit::is_direct() const {
  return rule_count_ < kRules &&
         std::ranges::all_of(gates_, [](const auto& gates) { return gates.size() <= 1; });
}

Logic Circuit::logic() const {
  Logic logic{.pairs = static_cast<int>(pairs_.size()), .rules = rule_count_};
  for (int rule = 0; rule < rule_count_; ++rule) {
    logic.gates.insert(logic.gates.end(), gates(rule).begin(), gates(rule).end());
    logic.gates.push_back({Code::kEnd});
  }
  logic.reads_earlier = std::ranges::count(logic.gates, Code::kReadEarlier, &Gate::code) > 0;
  return logic;
}

}  // namespace headroom::backtest

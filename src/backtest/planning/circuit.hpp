// The rules as gates over the distinct pairs of values that they compare.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backtest/job.hpp"
#include "backtest/signals/plan.hpp"

namespace headroom::backtest {

class Circuit {
 public:
  /// The tie band lies around the left value.
  struct Pair {
    Value left;
    Value right;
  };

  /// Throws InputError for a rule that nests too deeply.
  explicit Circuit(const Rules& rules);

  [[nodiscard]] const std::vector<Pair>& pairs() const { return pairs_; }
  [[nodiscard]] int rule_count() const { return rule_count_; }
  /// Empty for an absent rule.
  [[nodiscard]] const std::vector<Gate>& gates(int rule) const { return gates_.at(rule); }

  /// Whether the walk can read the comparisons as they are: no exits, and each rule one of them or its
  /// negation.
  [[nodiscard]] bool is_direct() const;

  /// Returns the gates. The planner adds each combination's wiring.
  [[nodiscard]] Logic logic() const;

 private:
  /// Appends gates that are true where the rule is true or, if `negated`, where it is false.
  void emit(const Rule& rule, bool negated, std::vector<Gate>& gates);
  int pair_of(const Value& left, const Value& right);

  std::vector<Pair> pairs_;
  std::array<std::vector<Gate>, kRules> gates_;
  int rule_count_;
};

}  // namespace headroom::backtest

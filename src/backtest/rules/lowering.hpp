// Expresses the values of a rule in the calculus, for one combination of the parameters.
#pragma once

#include <optional>
#include <vector>

#include "backtest/rules/calculus.hpp"
#include "backtest/rules/rule.hpp"

namespace headroom::backtest {

struct Quantity {
  Node value;
  /// For a sum that may cancel, a series with the magnitude of its terms. It scales the tie band.
  std::optional<Node> terms;

  [[nodiscard]] Node size() const { return terms.value_or(value); }
};

struct Lowering {
  BarCalculus& bars;
  std::vector<double> values;  ///< One value for each parameter.
  Rounding rounding;
  int bar_count;

  [[nodiscard]] Quantity lower(const Value& value) const;
  /// The value alone, and 0 where it ties with 0.
  [[nodiscard]] Node lower_without_noise(const Value& value) const;
};

}  // namespace headroom::backtest

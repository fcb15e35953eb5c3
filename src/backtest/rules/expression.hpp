// The syntax tree of a rule.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace headroom::backtest {

struct Expression {
  /// An operator is a call by another spelling: `x[1]` is the call "lag".
  enum class Kind : std::uint8_t { kNumber, kName, kCall, kTimeframe };

  Kind kind = Kind::kNumber;
  std::string text;        ///< A name or timeframe as written; what is called, in lower case.
  std::size_t column = 0;  ///< Where `text` starts in the rule.
  double number = 0;
  bool closed = false;     ///< Whether a timeframe reads only closed candles.
  bool is_quoted = false;  ///< A name in backticks, which can only be a column's.
  std::vector<Expression> operands;
};

/// A rule as the user wrote it, and what to call it in a message.
struct RuleText {
  std::string_view label;
  std::string_view text;

  /// Throws an input error that shows the rule with a caret under `column`.
  [[noreturn]] void reject(std::size_t column, std::string_view problem) const;
};

/// Checks the syntax only; names get their meaning in resolver.hpp.
Expression parse_expression(const RuleText& rule);

bool is_identifier(std::string_view text);
bool is_keyword(std::string_view lower_case_name);
std::string lower_case(std::string_view text);

}  // namespace headroom::backtest

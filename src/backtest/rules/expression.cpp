#include "backtest/rules/expression.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <utility>

#include "base/time_zone.hpp"
#include "headroom/error.hpp"

namespace headroom::backtest {
namespace {

constexpr int kDeepestNesting = 16;
constexpr std::size_t kLongestRule = 2000;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }
bool starts_name(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool continues_name(char c) { return starts_name(c) || is_digit(c); }

using Symbols = std::initializer_list<std::string_view>;

Expression applied(Expression call, Expression first) {
  call.operands.push_back(std::move(first));
  return call;
}

// Recursive descent, one function for each level of precedence, the loosest first.
class Parser {
 public:
  explicit Parser(const RuleText& rule) : rule_(rule) {}

  Expression whole() {
    Expression tree = alternatives();
    if (skip_spaces() < rule_.text.size()) reject_here("expected an operator or the end of the rule");
    return tree;
  }

 private:
  Expression alternatives() { return chain({"or"}, &Parser::conjunction); }
  Expression conjunction() { return chain({"and"}, &Parser::negation); }

  Expression negation() {
    auto call = accept_any({"not"});
    return call ? applied(std::move(*call), nested(&Parser::negation)) : comparison();
  }

  Expression comparison() {
    Expression left = sum();
    auto call = relation();
    if (!call) return left;
    call->operands = {std::move(left), sum()};
    if (const auto second = relation()) rule_.reject(second->column, "join two comparisons with and");
    return std::move(*call);
  }

  std::optional<Expression> relation() {
    return accept_any({">=", "<=", "==", "!=", ">", "<", "crosses_above", "crosses_below"});
  }

  Expression sum() { return chain({"+", "-"}, &Parser::product); }
  Expression product() { return chain({"*", "/"}, &Parser::signed_value); }

  Expression signed_value() {
    auto call = accept_any({"+", "-"});
    if (!call) return suffixed();
    Expression operand = nested(&Parser::signed_value);
    if (call->text == "+") return operand;
    if (operand.kind != Expression::Kind::kNumber) return applied(std::move(*call), std::move(operand));
    return {.column = call->column, .number = -operand.number};
  }

  Expression suffixed() {
    Expression value = primary();
    while (auto suffix = accept_any({"[", "@"})) {
      value = applied(suffix->text == "@" ? timeframe() : std::move(*suffix), std::move(value));
      if (value.kind == Expression::Kind::kTimeframe) continue;
      value.text = "lag";
      value.operands.push_back(nested(&Parser::alternatives));
      expect("]", "expected ]");
    }
    return value;
  }

  Expression timeframe() {
    Expression frame = word(Expression::Kind::kTimeframe);
    if (peek() == '.' && is_digit(peek(1)))
      rule_.reject(frame.column, "a timeframe is whole, as 90m for 1.5h");
    frame.closed = accept_any({"."}).has_value();
    if (frame.closed) expect("closed", "expected closed, as in @1h.closed");
    return frame;
  }

  Expression primary() {
    if (accept_any({"("})) {
      Expression inner = nested(&Parser::alternatives);
      expect(")", "expected )");
      return inner;
    }
    if (peek() == '`') return quoted_name();
    return starts_name(peek()) ? name_or_call() : number();
  }

  Expression quoted_name() {
    const std::size_t start = at_;
    const std::size_t end = rule_.text.find('`', start + 1);
    if (end == std::string_view::npos) rule_.reject(start, "this backtick is never closed");
    at_ = end + 1;
    return {.kind = Expression::Kind::kName,
            .text = std::string(rule_.text.substr(start + 1, end - start - 1)),
            .column = start,
            .is_quoted = true};
  }

  Expression name_or_call() {
    Expression name = word(Expression::Kind::kName);
    if (peek() == '.' && starts_name(peek(1))) {
      ++at_;
      name.text += '.' + word(Expression::Kind::kName).text;
    }
    if (!accept_any({"("})) return name;
    name.kind = Expression::Kind::kCall;
    name.text = lower_case(name.text);
    if (accept_any({")"})) return name;
    do {
      name.operands.push_back(nested(&Parser::alternatives));
    } while (accept_any({","}));
    expect(")", "expected a comma or )");
    return name;
  }

  Expression number() {
    Expression literal{.column = at_};
    const char* begin = rule_.text.data();
    const auto [end, error] = std::from_chars(begin + at_, begin + rule_.text.size(), literal.number);
    if (error != std::errc{} || !std::isfinite(literal.number))
      reject_here("expected a price, an indicator, a parameter or a finite number");
    at_ = static_cast<std::size_t>(end - begin);
    if (peek() == ':') return time_of_day(literal.column);
    if (accept_any({"%"})) literal.number /= 100;
    return literal;
  }

  /// In hours, so that 9:30 is 9.5.
  Expression time_of_day(std::size_t start) {
    while (is_digit(peek()) || peek() == ':') ++at_;
    const auto minutes = parse_clock_minutes(rule_.text.substr(start, at_ - start));
    if (!minutes) rule_.reject(start, "expected a time of day from 00:00 to 23:59");
    return {.column = start, .number = *minutes / 60.0};
  }

  Expression chain(Symbols symbols, Expression (Parser::*operand)()) {
    Expression left = (this->*operand)();
    while (auto call = accept_any(symbols)) {
      left = applied(std::move(*call), std::move(left));
      left.operands.push_back((this->*operand)());
    }
    return left;
  }

  Expression nested(Expression (Parser::*part)()) {
    if (++depth_ > kDeepestNesting)
      rule_.reject(skip_spaces(), fmt::format("nested more than {} deep", kDeepestNesting));
    Expression inner = (this->*part)();
    --depth_;
    return inner;
  }

  Expression word(Expression::Kind kind) {
    const std::size_t start = skip_spaces();
    while (continues_name(peek())) ++at_;
    return {.kind = kind, .text = std::string(rule_.text.substr(start, at_ - start)), .column = start};
  }

  std::optional<Expression> accept_any(Symbols symbols) {
    const std::size_t start = skip_spaces();
    for (const std::string_view symbol : symbols) {
      const bool runs_on = starts_name(symbol.front()) && continues_name(peek(symbol.size()));
      if (runs_on || lower_case(rule_.text.substr(start, symbol.size())) != symbol) continue;
      at_ += symbol.size();
      return Expression{.kind = Expression::Kind::kCall, .text = std::string(symbol), .column = start};
    }
    return std::nullopt;
  }

  void expect(std::string_view symbol, std::string_view problem) {
    if (!accept_any({symbol})) reject_here(problem);
  }

  [[noreturn]] void reject_here(std::string_view problem) const {
    if (std::string_view("&|!~").find(peek()) != std::string_view::npos)
      problem = "write and, or and not as words";
    if (peek() == '=') problem = "write ==, >= or <=";
    rule_.reject(at_, problem);
  }

  std::size_t skip_spaces() {
    while (is_space(peek())) ++at_;
    return at_;
  }

  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < rule_.text.size() ? rule_.text[at_ + ahead] : '\0';
  }

  RuleText rule_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

void RuleText::reject(std::size_t column, std::string_view problem) const {
  std::string one_line(text);
  std::ranges::replace_if(one_line, is_space, ' ');
  throw InputError(fmt::format("{}: {}\n  {}\n  {}^", label, problem, one_line, std::string(column, ' ')));
}

Expression parse_expression(const RuleText& rule) {
  if (rule.text.size() > kLongestRule) {
    throw InputError(fmt::format("{}: it has {} characters, and the limit is {}", rule.label,
                                 rule.text.size(), kLongestRule));
  }
  return Parser(rule).whole();
}

bool is_identifier(std::string_view text) {
  return !text.empty() && starts_name(text.front()) && std::ranges::all_of(text, continues_name);
}

bool is_keyword(std::string_view name) {
  return name == "and" || name == "or" || name == "not" || name == "crosses_above" || name == "crosses_below";
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& c : lowered) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lowered;
}

}  // namespace headroom::backtest

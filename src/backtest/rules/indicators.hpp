// The indicators that a rule can name.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backtest/market/own_columns.hpp"
#include "backtest/rules/calculus.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// The longest window or lag that a rule may ask for.
inline constexpr int kLongestLength = 100'000'000;
/// That of a mean deviation, which takes series of its own for each bar of its window.
inline constexpr int kLongestShortLength = 1000;

/// Rounds a length to a whole number of at least 1.
int whole_length(double length, Rounding rounding);

/// One use of an indicator.
struct Call {
  Node source;
  std::vector<double> numbers;
  Rounding rounding;
  int bars;  ///< How many the prices have.
  /// Asks for the magnitude of the indicator's terms, given that of its source, in place of its value.
  bool for_size = false;

  /// The weight of a term that may be subtracted. Magnitudes always add.
  [[nodiscard]] double weight(double signed_weight) const {
    return for_size ? std::abs(signed_weight) : signed_weight;
  }

  [[nodiscard]] int length(std::size_t argument = 0) const {
    return whole_length(numbers[argument], rounding);
  }
};

struct Argument {
  enum class Kind : std::uint8_t { kLength, kShortLength, kLag, kNumber, kPositive, kDivisor };

  std::string_view name = "length";
  Kind kind = Kind::kLength;
  std::optional<double> fallback;
};

struct Indicator {
  /// The kind of an indicator's values, which decides the magnitude that scales their tie band.
  enum class Scale : std::uint8_t {
    kLevel,      ///< On the scale of its source.
    kOvershoot,  ///< On that scale too, but it subtracts, and so can reach 0 where its source is near 0.
    kSpread,     ///< Differences between values of its source.
    kOwn,
  };

  std::string_view name;
  std::vector<Argument> arguments;
  Node (*define)(Calculus& on, const Call& call) = nullptr;
  Scale scale = Scale::kLevel;
  std::size_t sources = 1;    ///< How many series it takes. The first is the close unless all are given.
  std::vector<Column> reads;  ///< Beside those and the close.
  /// In place of `define`: a rule's value, in which x and y are the sources, and n and m the arguments.
  std::string_view formula;
  std::optional<OwnColumn::Kind> own;  ///< Or a column that the host works out.

  /// As "alma([source,] length, offset=0.85, sigma=6)".
  [[nodiscard]] std::string signature() const;
};

/// Null for an unknown name.
const Indicator* find_indicator(std::string_view name);

std::string indicator_names();

}  // namespace headroom::backtest

// The indicators that a rule can name.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backtest/rules/calculus.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// The longest window or lag that a rule may ask for.
inline constexpr int kLongestLength = 100'000'000;

/// At least 1.
int whole_length(double length, Rounding rounding);

/// One use of an indicator.
struct Call {
  Node source;
  std::vector<double> numbers;
  Rounding rounding;
  int bars;  ///< In the prices.
  /// Asks for the size of the indicator's terms, given its source's.
  bool for_size = false;

  /// Of a term that may be subtracted.
  [[nodiscard]] double weight(double signed_weight) const {
    return for_size ? std::abs(signed_weight) : signed_weight;
  }

  [[nodiscard]] int length(std::size_t argument = 0) const {
    return whole_length(numbers[argument], rounding);
  }
};

struct Argument {
  enum class Kind : std::uint8_t { kLength, kLag, kNumber, kPositive, kDivisor };

  std::string_view name = "length";
  Kind kind = Kind::kLength;
  std::optional<double> fallback;
};

struct Indicator {
  /// What its values are like, which decides the size by which they tie.
  enum class Scale : std::uint8_t {
    kLevel,      ///< Like its source's.
    kOvershoot,  ///< Likewise, but it subtracts, and so can reach 0 where its source comes near it.
    kSpread,     ///< Differences of its source's.
    kOwn,
  };

  std::string_view name;
  std::vector<Argument> arguments;
  Node (*define)(Calculus& on, const Call& call);
  Scale scale = Scale::kLevel;
  bool reads_range = false;  ///< It reads the high, low and close, and takes no source.

  /// As "alma([source,] length, offset=0.85, sigma=6)".
  [[nodiscard]] std::string signature() const;
};

/// Null for an unknown name.
const Indicator* find_indicator(std::string_view name);

std::string indicator_names();

}  // namespace headroom::backtest

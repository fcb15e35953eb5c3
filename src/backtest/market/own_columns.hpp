// Columns beside the five prices: the user's, the clock, and indicators that depend on their whole path. The
// host works them out once, and the kernels read them as they read prices.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backtest/market/calendar.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

struct OwnColumn {
  enum class Kind : std::uint8_t { kGiven, kTime, kWeekday, kDay, kMonth, kVwap, kObv, kSar, kSupertrend };

  Kind kind = Kind::kGiven;
  std::size_t axis = 0;         ///< 0 for the bars, and then each timeframe.
  std::size_t given = 0;        ///< Its index among the user's columns.
  std::vector<double> numbers;  ///< An indicator's arguments.

  friend auto operator<=>(const OwnColumn&, const OwnColumn&) = default;
};

/// Its value at each bar. On a timeframe, `candle_starts` has each candle's first bar, and the value includes
/// the unfinished candle. The prices that it reads must have been validated.
std::vector<double> values_of(const OwnColumn& column, const PricesView& prices, const Calendar& calendar,
                              std::span<const int> candle_starts, Rounding rounding);

}  // namespace headroom::backtest

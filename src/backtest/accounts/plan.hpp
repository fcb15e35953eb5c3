// What the accounts of a batch trade on: the prices, the costs and stops, and where to find the rules' bits.
#pragma once

#include <vector>

#include "backtest/rule_planes.hpp"

namespace headroom::backtest {

/// A deviation of daily returns this small is rounding noise, and leaves a ratio undefined.
inline constexpr double kLeastDeviation = 1e-12;

/// The prices and the terms of trading.
struct Market {
  const double* close = nullptr;
  const double* fill_price = nullptr;
  // Only stops read these three. Each is null where the prices lack it.
  const double* open = nullptr;
  const double* high = nullptr;
  const double* low = nullptr;
  const Word* day_ends = nullptr;  ///< The last bar of each day, and of the series.
  int bars = 0;
  int first_bar = 0;  ///< The account starts here. Earlier bars only feed the indicators.
  bool fills_next_bar = false;
  double fee = 0;
  double periods_per_year = 0;
};

/// Slippage and stops as fractions of the price, and the time exit in bars. 0 turns one off.
struct Terms {
  double slippage = 0;
  double stop_loss = 0;
  double take_profit = 0;
  double trailing_stop = 0;
  double max_bars = 0;
};

struct AccountPlan {
  TileShape shape;
  std::vector<Combination> combinations;
  std::vector<Terms> terms;  ///< One that all combinations share, or one for each.
  Style style = Style::kOneSided;
  bool has_stops = false;  ///< A time exit counts as a stop, since it takes the same walk.

  [[nodiscard]] std::size_t piece_count() const {
    return shape.pieces > 1 ? combinations.size() * static_cast<std::size_t>(shape.pieces) : 0;
  }
};

}  // namespace headroom::backtest

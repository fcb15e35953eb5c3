// What the accounts of a batch trade on: the prices, the costs and stops, and where to find the rules' bits.
#pragma once

#include <limits>
#include <vector>

#include "backtest/rule_planes.hpp"

namespace headroom::backtest {

/// A deviation of daily returns this small is rounding noise, and leaves a ratio undefined.
inline constexpr double kLeastDeviation = 1e-12;

/// The floor of a living account's day in a pool, which takes a return that rounds to -1 for ruin.
inline constexpr double kLeastPooledGrowth = 1e-12;

/// The prices and the terms of trading.
struct Market {
  const double* close = nullptr;
  const double* fill_price = nullptr;
  // Only stops and funding read these three. Each is null where the prices lack it.
  const double* open = nullptr;
  const double* high = nullptr;
  const double* low = nullptr;
  const Word* day_ends = nullptr;  ///< The last bar of each day, and of the series.
  int bars = 0;
  int first_bar = 0;  ///< The account starts here. Earlier bars only feed the indicators.
  bool fills_next_bar = false;
  bool is_daily = false;  ///< Each of the account's bars ends a day.
  double fee = 0;
  double periods_per_year = 0;
  double years = 0;  ///< The account's days over the days of a year.
  // Only an account with a stake reads these four. Each is null where the strategy does without it.
  const double* funding = nullptr;
  const Word* funding_bars = nullptr;  ///< Those with a rate.
  const Word* closed_bars = nullptr;   ///< At their close the session is over, and no position is wanted.
  const Word* flat_bars = nullptr;     ///< Those of them where the exit cannot wait for the next open.
};

HEADROOM_HOST_DEVICE inline bool ends_a_day(const Market& market, int bar) {
  return has_bar(market.day_ends[bar / kWordBars], bar % kWordBars);
}

/// The last bar of each of the account's days.
std::vector<std::size_t> day_ends_of(const Market& market);
std::size_t day_count(const Market& market);

/// Slippage and stops as fractions of the price, and the time exit in bars. 0 turns one off.
struct Terms {
  double slippage = 0;
  double stop_loss = 0;
  double take_profit = 0;
  double trailing_stop = 0;
  double max_bars = 0;
};

/// With those that only an account with a stake, or a rotation, reads.
struct AllTerms : Terms {
  double fee = 0;
  double size = std::numeric_limits<double>::infinity();  ///< The leverage caps it.
  double risk = 0;
  double leverage = 1;
  double hold = 0;
  bool reenters = false;
};

struct Sizing {
  AllTerms terms;
  GaugePlaces gauges;
};

/// A size under this is none.
inline constexpr double kLeastSize = 1e-12;

/// Throws InputError for a distance that is not positive, or a negative size.
[[noreturn]] void refuse_gauge(Gauge gauge, double value, int bar);

struct AccountPlan {
  TileShape shape;
  std::vector<Combination> combinations;
  LogicPlanes logic_planes;     ///< If it has rules it gives the combinations, so a GPU needs no copy.
  std::vector<Terms> terms;     ///< One that all combinations share, or one for each.
  std::vector<Sizing> sizings;  ///< One for each combination, if the accounts have stakes.
  Style style = Style::kOneSided;
  bool has_stops = false;  ///< A time exit or a stake counts as a stop, since it takes the same walk.

  [[nodiscard]] std::size_t piece_count() const {
    return shape.pieces > 1 ? combinations.size() * static_cast<std::size_t>(shape.pieces) : 0;
  }
};

}  // namespace headroom::backtest

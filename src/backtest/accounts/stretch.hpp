// An account's summary over a stretch of time. Joining is associative, so pieces can be walked in parallel.
#pragma once

#include <cmath>

#include "backtest/accounts/plan.hpp"
#include "backtest/accounts/positions.hpp"
#include "base/host_device.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// Welford's moments: a sum of squares would cancel when fees make every day alike.
struct DailyReturns {
  double count = 0;
  double mean = 0;
  double squared_deviations = 0;
  double squared_losses = 0;

  HEADROOM_HOST_DEVICE void add(double value) {
    const double loss = lesser(value, 0.0);
    join({.count = 1, .mean = value, .squared_deviations = 0, .squared_losses = loss * loss});
  }

  HEADROOM_HOST_DEVICE void join(const DailyReturns& other) {
    if (other.count == 0) return;
    const double gap = other.mean - mean;
    const double shift = gap * other.count / (count + other.count);
    squared_deviations += other.squared_deviations + (gap * shift * count);
    squared_losses += other.squared_losses;
    mean += shift;
    count += other.count;
  }
};

/// The returns of up to a word of days. As sums of distances from the first they need no division, and so
/// few cannot cancel.
struct FewDays {
  double first = 0;
  double distances = 0;
  double squared_distances = 0;
  double squared_losses = 0;
  int count = 0;

  HEADROOM_HOST_DEVICE void add(double value) {
    if (count++ == 0) first = value;
    const double distance = value - first;
    distances += distance;
    squared_distances += distance * distance;
    if (value < 0) squared_losses += value * value;
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE DailyReturns moments() const {
    if (count == 0) return {};
    const double shift = distances / count;
    return {.count = static_cast<double>(count),
            .mean = first + shift,
            .squared_deviations = greater(squared_distances - shift * distances, 0.0),
            .squared_losses = squared_losses};
  }
};

struct TradeTotals {
  double gains = 0;
  double losses = 0;
  int closed = 0;
  int won = 0;
  int exposed_bars = 0;

  HEADROOM_HOST_DEVICE void add(double profit) {
    gains += greater(profit, 0.0);
    losses -= lesser(profit, 0.0);
    closed += 1;
    won += static_cast<int>(profit > kTieBand);
  }

  HEADROOM_HOST_DEVICE void join(const TradeTotals& other) {
    gains += other.gains;
    losses += other.losses;
    closed += other.closed;
    won += other.won;
    exposed_bars += other.exposed_bars;
  }
};

/// Ratios of equity are kept as logarithms, which neither underflow nor overflow.
struct Stretch {
  double log_growth = 0;      ///< End over start.
  double log_low = 0;         ///< Lowest mark over start.
  double log_below_peak = 0;  ///< End over highest mark.
  double log_first_day = 0;   ///< First close of a day over start.
  double log_open_day = 0;    ///< End over last close of a day, or over start where there is none.
  double worst = 1;           ///< The least ratio of a mark to the peak before it.
  double open_profit = 0;     ///< The profit of the trade that is open at the end.
  DailyReturns days;          ///< The days that lie wholly inside.
  TradeTotals trades;
  Holding holding;  ///< The position at the end.
  bool closes_day = false;
  bool ruined = false;

  /// The empty stretch before the first bar, where the first day starts.
  HEADROOM_HOST_DEVICE static Stretch opening() {
    Stretch start;
    start.closes_day = true;
    return start;
  }

  HEADROOM_HOST_DEVICE void join(const Stretch& next) {
    if (ruined) return;
    worst = lesser(lesser(worst, next.worst), std::exp(log_below_peak + next.log_low));
    log_low = lesser(log_low, log_growth + next.log_low);
    log_below_peak = lesser(log_below_peak + next.log_growth, next.log_below_peak);
    log_growth += next.log_growth;
    join_days(next);
    trades.join(next.trades);
    open_profit = next.open_profit;
    holding = next.holding;
    ruined = next.ruined;
  }

 private:
  HEADROOM_HOST_DEVICE void join_days(const Stretch& next) {
    if (!next.closes_day) {
      log_open_day += next.log_open_day;
      return;
    }
    if (closes_day) {
      days.add(std::expm1(log_open_day + next.log_first_day));
    } else {
      log_first_day = log_open_day + next.log_first_day;
    }
    days.join(next.days);
    log_open_day = next.log_open_day;
    closes_day = true;
  }
};

HEADROOM_HOST_DEVICE inline double ratio_or_nan(double numerator, double denominator, double least = 0) {
  return denominator > least ? numerator / denominator : static_cast<double>(NAN);
}

/// The metrics of a stretch that covers every bar.
HEADROOM_HOST_DEVICE inline Metrics metrics_of(const Stretch& whole, const Market& market) {
  const DailyReturns& days = whole.days;
  const TradeTotals& trades = whole.trades;
  const double yearly_mean = days.mean * std::sqrt(market.periods_per_year);
  const double deviation = std::sqrt(ratio_or_nan(days.squared_deviations, days.count - 1));
  const double downside = std::sqrt(ratio_or_nan(days.squared_losses, days.count));
  const double cagr = std::expm1(ratio_or_nan(whole.log_growth, market.years));
  return {.trades = trades.closed,
          .pnl_sum_pct = 100 * (trades.gains - trades.losses),
          .total_return = std::expm1(whole.log_growth),
          .max_drawdown = 1 - whole.worst,
          .sharpe = ratio_or_nan(yearly_mean, deviation, kLeastDeviation),
          .sortino = ratio_or_nan(yearly_mean, downside, kLeastDeviation),
          .win_rate = ratio_or_nan(trades.won, trades.closed),
          .profit_factor = ratio_or_nan(trades.gains, trades.losses, kTieBand * trades.closed),
          .exposure = static_cast<double>(trades.exposed_bars) / (market.bars - market.first_bar),
          .open_pnl_pct = 100 * whole.open_profit,
          .cagr = cagr,
          .calmar = ratio_or_nan(cagr, 1 - whole.worst, kLeastDeviation)};
}

}  // namespace headroom::backtest

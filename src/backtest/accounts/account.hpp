// One account over one stretch of time, starting from equity 1. It works per trade, not per bar: between
// two fills equity is a straight line in the price, so the extreme closes give the extreme marks.
#pragma once

#include <cmath>

#include "backtest/accounts/extremes.hpp"
#include "backtest/accounts/plan.hpp"
#include "backtest/accounts/positions.hpp"
#include "backtest/accounts/stretch.hpp"
#include "base/host_device.hpp"

namespace headroom::backtest {

/// An account's running statistics since it started from equity 1.
struct Tally {
  double peak = 1;
  double low = 1;
  double worst = 1;
  double first_day = 1;  ///< Equity at the first close of a day.
  double day_start = 1;  ///< Equity at the latest close of a day.
  DailyReturns days;
  TradeTotals trades;
  bool closes_day = false;
  bool ruined = false;

  [[nodiscard]] HEADROOM_HOST_DEVICE Stretch stretch(double equity, double open_profit,
                                                     const Holding& holding) const {
    return {.log_growth = std::log(equity),
            .log_low = std::log(low),
            .log_below_peak = std::log(equity / peak),
            .log_first_day = std::log(first_day),
            .log_open_day = ruined ? 0 : std::log(equity / day_start),
            .worst = worst,
            .open_profit = ruined ? 0 : open_profit,
            .days = days,
            .trades = trades,
            .holding = holding,
            .closes_day = closes_day,
            .ruined = ruined};
  }
};

/// The open trade's profit at that bar's close, less the entry's fee.
HEADROOM_HOST_DEVICE inline double open_profit(const Market& market, double side, double entry_price,
                                               int bar) {
  return side == 0 ? 0 : side * (market.close[greater(bar, 0)] / entry_price - 1) - market.fee;
}

class Account {
 public:
  /// `worst` is the lowest ratio of equity to its peak so far. Shallower drawdowns can be skipped.
  /// `cash` lies beside the position, for each of its units.
  HEADROOM_HOST_DEVICE Account(const Market& market, const Holding& holding, int first_bar, double worst,
                               double slippage, double cash)
      : market_(market),
        entry_scale_(1 / (1 + market.fee)),
        slippage_(slippage),
        tally_{.worst = worst},
        marked_(first_bar) {
    hold(holding.side, slipped(market.fill_price[holding.entry_bar], holding.side));
    anchor_ += cash;
    units_ = 1 / (anchor_ + (side_ * market.close[greater(first_bar - 1, 0)]));
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE bool ruined() const { return tally_.ruined; }

  [[nodiscard]] HEADROOM_HOST_DEVICE double entry_price() const { return entry_price_; }

  /// Whether the stretch should end here, before equity drifts out of the range of a double.
  [[nodiscard]] HEADROOM_HOST_DEVICE bool far_from_start() const {
    constexpr double kFar = 1e50;
    return tally_.peak > kFar || trough_ < 1 / kFar;
  }

  /// Marks to market at the closes before bar `end`. They must lie in the run that `table` describes.
  HEADROOM_HOST_DEVICE void mark_until(int end, const Extremes* table) {
    const int count = end - marked_;
    if (count == 0) return;
    const int step = marked_ & (kRunBars - 1);
    const Extremes closes = extremes_between(table, step, step + count);
    const double at_low = equity_at(closes.low);
    const double at_high = equity_at(closes.high);
    if (mark_at_once(lesser(at_low, at_high), greater(at_low, at_high))) {
      tally_.trades.exposed_bars += side_ != 0 ? count : 0;
      marked_ = end;
    } else {
      mark_each_until(end);
    }
  }

  /// `funding` is what the trade that ends has paid, over its entry price.
  HEADROOM_HOST_DEVICE void fill(double price, int side, double funding = 0) {
    double equity = units_;
    if (side_ != 0) {
      const double exit = slipped(price, -side_);
      tally_.trades.add((side_ * ((exit / entry_price_) - 1)) - (2 * market_.fee) - funding);
      equity = units_ * (anchor_ + ((side_ - market_.fee) * exit));
    }
    tally_.ruined = is_ruin(equity);
    hold(side, slipped(price, side));
    units_ = side == 0 ? equity : equity * (entry_scale_ / entry_price_);
  }

  /// Makes a position that was just entered that share of equity. Returns the cash for each of its units.
  HEADROOM_HOST_DEVICE double resize(double size) {
    const double cash = (1 - size) / size * entry_price_ * (1 + market_.fee);
    units_ *= size;
    anchor_ += cash;
    return cash;
  }

  HEADROOM_HOST_DEVICE void pay(double for_each_unit) { anchor_ -= for_each_unit; }

  /// The growth in the day that ends at the last marked bar. `log_earlier` is that before this account began.
  [[nodiscard]] HEADROOM_HOST_DEVICE double day_growth(double log_earlier) const {
    return tally_.closes_day ? last_mark() / tally_.day_start : last_mark() * std::exp(log_earlier);
  }

  /// Ends a day at the last marked bar.
  HEADROOM_HOST_DEVICE void close_day() { close_day(last_mark(), tally_.days); }

  /// Marks the next bar, and ends a day there. Its return goes into `days`, for `add_days`.
  HEADROOM_HOST_DEVICE void mark_a_day(FewDays& days) {
    const double equity = equity_at(market_.close[marked_]);
    if (mark_next(equity)) close_day(equity, days);
  }

  HEADROOM_HOST_DEVICE void add_days(const FewDays& days) { tally_.days.join(days.moments()); }

  HEADROOM_HOST_DEVICE Stretch finish(const Holding& holding) {
    if (tally_.ruined) {
      trough_ = 0;
      close_day();
    }
    settle_trough();
    return tally_.stretch(last_mark(), open_profit(market_, side_, entry_price_, marked_ - 1), holding);
  }

 private:
  /// The direction is 1 to buy and -1 to sell.
  [[nodiscard]] HEADROOM_HOST_DEVICE double slipped(double price, double direction) const {
    return price * (1 + direction * slippage_);
  }

  /// Equity is units * price when long, units * (2 * entry - price) when short, and units when flat.
  HEADROOM_HOST_DEVICE void hold(int side, double price) {
    side_ = side;
    entry_price_ = price;
    anchor_ = side == 0 ? 1 : (1 - side_) * price;
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE double equity_at(double price) const {
    return units_ * (anchor_ + (side_ * price));
  }

  /// What is left where the position's value cancels the rest of the account is only rounding.
  [[nodiscard]] HEADROOM_HOST_DEVICE bool is_ruin(double equity) const {
    return equity <= kTieBand * std::abs(units_ * anchor_);
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE double last_mark() const {
    return tally_.ruined ? 0 : equity_at(market_.close[marked_ - 1]);
  }

  /// Marks many bars by their extremes. It returns false if their order matters: at ruin, or if the fall
  /// from a new peak could be the deepest so far.
  HEADROOM_HOST_DEVICE bool mark_at_once(double low, double high) {
    if (is_ruin(low)) return false;
    if (high <= tally_.peak) {
      trough_ = lesser(trough_, low);
      return true;
    }
    if (low < tally_.worst * high) return false;
    tally_.low = lesser(tally_.low, low);
    raise_peak(high);
    return true;
  }

  HEADROOM_HOST_DEVICE void mark_each_until(int end) {
    while (marked_ < end && mark_next(equity_at(market_.close[marked_]))) {
    }
  }

  /// Returns false at ruin.
  HEADROOM_HOST_DEVICE bool mark_next(double equity) {
    if (is_ruin(equity)) {
      tally_.ruined = true;
      return false;
    }
    if (equity > tally_.peak) raise_peak(equity);
    trough_ = lesser(trough_, equity);
    tally_.trades.exposed_bars += static_cast<int>(side_ != 0);
    ++marked_;
    return true;
  }

  HEADROOM_HOST_DEVICE void close_day(double equity, auto& days) {
    if (tally_.closes_day) {
      days.add((equity / tally_.day_start) - 1);
    } else {
      tally_.first_day = equity;
    }
    tally_.day_start = equity;
    tally_.closes_day = true;
  }

  HEADROOM_HOST_DEVICE void raise_peak(double equity) {
    settle_trough();
    tally_.peak = equity;
    trough_ = equity;
  }

  HEADROOM_HOST_DEVICE void settle_trough() {
    tally_.low = lesser(tally_.low, trough_);
    if (trough_ < tally_.worst * tally_.peak) tally_.worst = trough_ / tally_.peak;
  }

  const Market& market_;  ///< Not a copy, so that it stays in a GPU's constant memory.
  double entry_scale_;
  double slippage_;
  double side_ = 0;
  double entry_price_ = 0;
  double anchor_ = 1;
  double units_ = 1;
  double trough_ = 1;  ///< The lowest mark since the peak; not yet in the tally.
  Tally tally_;
  int marked_;  ///< The first bar that is not marked yet.
};

}  // namespace headroom::backtest

// What the walk with stops gains for sizes, distances, funding and sessions, and for a fee of its own.
#pragma once

#include <cmath>

#include "backtest/accounts/kernels.hpp"
#include "backtest/accounts/stops.hpp"

namespace headroom::backtest {

/// What an account keeps of its stake from tile to tile.
struct StakeState {
  std::array<double, kGauges> gauges{};  ///< On the bar of the entry's signal.
  double cash = 0;                       ///< As in Account.
  double funding = 0;                    ///< What the open trade has paid, over its entry price.
  int days = 0;                          ///< How many have ended.
  // The first gauge that had no meaning. The walk runs on threads, so `finish` throws for it.
  bool has_fault = false;
  Gauge fault{};
  int fault_bar = 0;
  double fault_value = 0;

  bool operator==(const StakeState&) const = default;
};

struct StakeSource {
  const Sizing& sizing;
  const double* series;
  StakeState& state;
  const Pool& pool;
};

class Stake {
 public:
  HEADROOM_HOST_DEVICE Stake(const TileWalk& walk, int combination, const StakeSource& source)
      : walk_(walk),
        combination_(combination),
        source_(source),
        terms_(source.sizing.terms),
        state_(source.state) {}

  /// Reads the gauges at an entry's signal. Returns false if there can be no entry.
  [[nodiscard]] HEADROOM_HOST_DEVICE bool fix(int bar) const {
    state_.gauges = {0, 0, 0, terms_.size};
    for (int gauge = 0; gauge <= kSizeGauge; ++gauge) {
      const GaugePlace& place = source_.sizing.gauges[gauge];
      if (place.series < 0) continue;
      const double value = state_.gauges[gauge] = place.read(source_.series, walk_.shape, walk_.tile, bar);
      if (value > 0) continue;
      if ((value < 0 || (value == 0 && gauge != kSizeGauge)) && !state_.has_fault) {
        state_.has_fault = true;
        state_.fault_bar = bar;
        state_.fault = static_cast<Gauge>(gauge);
        state_.fault_value = value;
      }
      return false;
    }
    return state_.gauges[kSizeGauge] >= kLeastSize;
  }

  /// 0 for a stop that is a fraction, or absent.
  [[nodiscard]] HEADROOM_HOST_DEVICE double distance(Gauge gauge) const { return state_.gauges[gauge]; }
  [[nodiscard]] HEADROOM_HOST_DEVICE bool reenters() const { return terms_.reenters; }

  HEADROOM_HOST_DEVICE void fill(double price, int side, Account& account) const {
    account.fill(price, side, state_.funding);
    state_.funding = 0;
    state_.cash = side == 0 ? 0 : account.resize(size_at(account.entry_price()));
  }

  HEADROOM_HOST_DEVICE void pay_funding(const Market& market, int bar, int side, Account& account) const {
    const double price = market.open == nullptr ? market.close[bar - 1] : market.open[bar];
    const double payment = side * market.funding[bar] * price;
    account.pay(payment);
    state_.cash -= payment;
    state_.funding += payment / account.entry_price();
  }

  HEADROOM_HOST_DEVICE void close_day(const Account& account) const {
    if (source_.pool.totals == nullptr) return;
    pool_return(greater(account.day_growth(walk_.histories[combination_].log_open_day), kLeastPooledGrowth) -
                1);
  }

  HEADROOM_HOST_DEVICE void pool_return(double value) const {
    const Pool& pool = source_.pool;
    pool.returns[combination_ * pool.row_stride + pool.days[state_.days++] * pool.day_stride] += value;
  }

 private:
  [[nodiscard]] HEADROOM_HOST_DEVICE double size_at(double entry) const {
    const double loss = greater(distance(kStopLossGauge) / entry, terms_.stop_loss);
    return lesser(terms_.leverage, terms_.risk > 0 ? terms_.risk / loss : state_.gauges[kSizeGauge]);
  }

  const TileWalk& walk_;
  int combination_;
  const StakeSource& source_;
  const AllTerms& terms_;
  StakeState& state_;
};

}  // namespace headroom::backtest

// What the walk with stops gains for sizes, distances, funding and sessions, and for a fee of its own.
#pragma once

#include <algorithm>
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
  int fault_bar = -1;
  Gauge fault = kSizeGauge;
  double fault_value = 0;
};

struct StakeSource {
  const Sizing& sizing;
  const double* series;
  StakeState& state;
  const Pool* pool;
};

class Stake {
 public:
  Stake(const TileWalk& walk, int combination, const StakeSource& source)
      : walk_(walk),
        combination_(combination),
        source_(source),
        terms_(source.sizing.terms),
        state_(source.state) {}

  /// Reads the gauges at an entry's signal. Returns false if there can be no entry.
  [[nodiscard]] bool fix(int bar) const {
    state_.gauges = {0, 0, 0, terms_.size};
    for (int gauge = 0; gauge <= kSizeGauge; ++gauge) {
      const GaugePlace& place = source_.sizing.gauges[gauge];
      if (place.series < 0) continue;
      const double value = state_.gauges[gauge] = place.read(source_.series, walk_.shape, walk_.tile, bar);
      if (value > 0) continue;
      if ((value < 0 || (value == 0 && gauge != kSizeGauge)) && state_.fault_bar < 0) {
        state_.fault_bar = bar;
        state_.fault = static_cast<Gauge>(gauge);
        state_.fault_value = value;
      }
      return false;
    }
    return state_.gauges[kSizeGauge] >= kLeastSize;
  }

  /// 0 for a stop that is a fraction, or absent.
  [[nodiscard]] double distance(Gauge gauge) const { return state_.gauges[gauge]; }
  [[nodiscard]] bool reenters() const { return terms_.reenters; }

  void fill(double price, int side, Account& account) const {
    account.fill(price, side, state_.funding);
    state_.funding = 0;
    state_.cash = side == 0 ? 0 : account.resize(size_at(account.entry_price()));
  }

  void pay_funding(const Market& market, int bar, int side, Account& account) const {
    const double price = market.open == nullptr ? market.close[bar - 1] : market.open[bar];
    const double payment = side * market.funding[bar] * price;
    account.pay(payment);
    state_.cash -= payment;
    state_.funding += payment / account.entry_price();
  }

  void close_day(const Account& account) const {
    if (source_.pool != nullptr)
      pool_return(account.day_growth(walk_.histories[combination_].log_open_day) - 1);
  }

  void pool_return(double value) const {
    const Pool& pool = *source_.pool;
    pool.returns[combination_ * pool.day_count + pool.days[state_.days++]] += value;
  }

 private:
  [[nodiscard]] double size_at(double entry) const {
    const double loss = std::max(distance(kStopLossGauge) / entry, terms_.stop_loss);
    return std::min(terms_.leverage, terms_.risk > 0 ? terms_.risk / loss : state_.gauges[kSizeGauge]);
  }

  const TileWalk& walk_;
  int combination_;
  const StakeSource& source_;
  const AllTerms& terms_;
  StakeState& state_;
};

inline void walk_with_stake(TileWalk walk, int combination, const StakeSource& source, StopState& state) {
  const Stretch& history = walk.histories[combination];
  if (history.ruined) return;
  walk.market.fee = source.sizing.terms.fee;
  const Stake stake(walk, combination, source);
  const auto walk_word = [&](Signals signals, const WordSpan& span, Holding& holding, Account& account) {
    if (walk.market.closed_bars != nullptr) {
      const Word closed = walk.market.closed_bars[span.first_bar / kWordBars];
      signals = {{signals.entries.longs & ~closed, signals.entries.shorts & ~closed},
                 {signals.exits.longs | closed, signals.exits.shorts | closed}};
    }
    StopWalk(walk, source.sizing.terms, span, holding, state, account, stake).walk(signals);
  };
  walk.walk_with(combination, 0, walk_word, &source.state.cash);
  if (history.ruined && source.pool != nullptr) stake.pool_return(-1);
}

}  // namespace headroom::backtest

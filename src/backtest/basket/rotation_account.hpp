// One rotation's account. It visits only the bars where something is traded, and marks those between a symbol
// at a time.
#pragma once

#include "backtest/basket/curve.hpp"
#include "backtest/basket/scores.hpp"

namespace headroom::backtest {

/// This many bars are marked at once, so the closes are padded by as many.
inline constexpr int kMarksAtOnce = 12;

/// What all the rotations of a job share: prices on the basket's own bars, and when each order would fill.
struct Quotes {
  Market market;  ///< Of its arrays, only the days' ends are read.
  int symbols;
  int decision_count;
  bool fills_next_bar;
  const double* closes;  ///< [symbol][bar], with the last close where a symbol has no bar.
  const double* opens;   ///< Likewise, unless orders fill at the close.
  const int* latest;     ///< [decision][symbol]: its own latest bar, or -1 where it may not be held.
  const int* fills;      ///< Likewise: the basket's bar on which an order fills, or kNever.
  const int* decisions;
  const int* delisted_at;
};

struct Seat {
  double units;
  double entry;
  bool is_chosen;
};

struct Order {
  std::int64_t moment;
  int symbol;
  bool buys;
};

/// An account's memory: for each symbol a seat, a place among those held, and two orders.
struct RotationRoom {
  static constexpr std::size_t kSymbolBytes = sizeof(Seat) + sizeof(int) + 2 * sizeof(Order);
  Seat* seats;
  int* held;
  Order* orders;
};

class RotationAccount {
 public:
  HEADROOM_HOST_DEVICE RotationAccount(const Quotes& quotes, const AllTerms& terms, const RotationRoom& room,
                                       const Curve& curve)
      : quotes_(quotes),
        terms_(terms),
        seats_(room.seats),
        held_(room.held),
        orders_(room.orders),
        marked_(quotes.market.first_bar),
        curve_(curve) {
    for (int symbol = 0; symbol < quotes.symbols; ++symbol) seats_[symbol] = {};
  }

  /// Trades from a decision up to the next.
  HEADROOM_HOST_DEVICE void rebalance(int decision, const Candidate* ranking, int count) {
    choose_winners(decision, ranking, count);
    for (int i = 0; i < held_count_; ++i) {
      if (!seats_[held_[i]].is_chosen) order(decision, held_[i], false);
    }
    for (int i = 0; i < count; ++i) seats_[ranking[i].symbol].is_chosen = false;
    while (order_count_ > 0 && !curve_.ruined()) fill_earliest();
    order_count_ = 0;
  }

  HEADROOM_HOST_DEVICE Metrics finish() {
    const int bars = quotes_.market.bars;
    mark_until(bars);
    double open_profit = 0;
    for (int i = 0; i < held_count_; ++i)
      open_profit += quotes_.closes[at(held_[i], bars - 1)] / seats_[held_[i]].entry - 1 - terms_.fee;
    return curve_.metrics(quotes_.market, trades_, curve_.ruined() ? 0 : open_profit);
  }

 private:
  /// The three moments of a bar at which something is traded, in their order.
  enum Phase : std::uint8_t { kAtOpen, kAtDelisting, kAtClose, kPhases };

  HEADROOM_HOST_DEVICE static std::int64_t moment_of(int bar, Phase phase) {
    return std::int64_t{bar} * kPhases + phase;
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE std::ptrdiff_t at(int symbol, int bar) const {
    return std::ptrdiff_t{symbol} * quotes_.market.bars + bar;
  }

  HEADROOM_HOST_DEVICE void order(int decision, int symbol, bool buys) {
    const int end =
        decision + 1 < quotes_.decision_count ? quotes_.decisions[decision + 1] : quotes_.market.bars;
    const int delisted = quotes_.delisted_at[symbol];
    const std::int64_t fill = moment_of(quotes_.fills[std::ptrdiff_t{decision} * quotes_.symbols + symbol],
                                        quotes_.fills_next_bar ? kAtOpen : kAtClose);
    seats_[symbol].is_chosen = buys;
    if (fill < moment_of(lesser(end, delisted), kAtDelisting)) orders_[order_count_++] = {fill, symbol, buys};
    if (delisted <= end && delisted < quotes_.market.bars)
      orders_[order_count_++] = {moment_of(delisted, kAtDelisting), symbol, false};
  }

  /// Scores that tie with the last winner's take the places left in the order of their symbols.
  HEADROOM_HOST_DEVICE void choose_winners(int decision, const Candidate* ranking, int count) {
    const int places = static_cast<int>(lesser<double>(terms_.hold, count));
    if (places == 0) return;
    const double last = ranking[places - 1].score;
    const auto ties = [&](int i) {
      return i < count && std::abs(ranking[i].score - last) <= kTieBand * std::abs(last);
    };
    int first_tied = 0;
    while (!ties(first_tied)) ++first_tied;
    int end = first_tied + 1;
    bool is_in_order = true;
    for (; ties(end); ++end) is_in_order = is_in_order && ranking[end - 1].symbol < ranking[end].symbol;
    if (end == places || is_in_order) first_tied = places;
    for (int i = 0; i < first_tied; ++i) order(decision, ranking[i].symbol, true);
    for (int place = first_tied; place < places; ++place) {
      int next = quotes_.symbols;
      for (int i = first_tied; i < end; ++i) {
        if (!seats_[ranking[i].symbol].is_chosen) next = lesser(next, ranking[i].symbol);
      }
      order(decision, next, true);
    }
  }

  /// Fills and removes the orders that share the earliest moment.
  HEADROOM_HOST_DEVICE void fill_earliest() {
    std::int64_t moment = orders_[0].moment;
    for (int i = 1; i < order_count_; ++i) moment = lesser(moment, orders_[i].moment);
    const auto bar = static_cast<int>(moment / kPhases);
    mark_until(bar);
    if (curve_.ruined()) return;
    const double* prices = moment % kPhases == kAtOpen ? quotes_.opens : quotes_.closes;
    double equity = cash_;
    for (int i = 0; i < held_count_; ++i) equity += seats_[held_[i]].units * prices[at(held_[i], bar)];
    const double share = greater(equity, 0.0) / terms_.hold;
    for (int i = 0, count = std::exchange(order_count_, 0); i < count; ++i) {
      const Order next = orders_[i];
      if (next.moment == moment) {
        const double quote = prices[at(next.symbol, bar)];
        move_to(next.symbol, next.buys ? share / quote : 0, quote);
      } else {
        orders_[order_count_++] = next;
      }
    }
    for (int i = 0, count = std::exchange(held_count_, 0); i < count; ++i) {
      if (seats_[held_[i]].units != 0) held_[held_count_++] = held_[i];
    }
  }

  HEADROOM_HOST_DEVICE void move_to(int symbol, double units, double quote) {
    Seat& seat = seats_[symbol];
    const double change = units - seat.units;
    if (change == 0) return;
    const double price = quote * (1 + std::copysign(terms_.slippage, change));
    cash_ -= price * (change + terms_.fee * std::abs(change));
    if (units == 0) trades_.add(price / seat.entry - 1 - 2 * terms_.fee);
    if (seat.units == 0) {
      seat.entry = price;
      held_[held_count_++] = symbol;
    }
    seat.units = units;
  }

  HEADROOM_HOST_DEVICE void mark_until(int end) {
    while (marked_ < end && !curve_.ruined()) {
      std::array<double, kMarksAtOnce> marks;
      for (double& mark : marks) mark = cash_;
      for (int i = 0; i < held_count_; ++i) {
        const double* closes = quotes_.closes + at(held_[i], marked_);
        const double units = seats_[held_[i]].units;
        for (int step = 0; step < kMarksAtOnce; ++step) marks[step] += units * closes[step];
      }
      for (int step = 0; step < kMarksAtOnce && marked_ < end; ++step, ++marked_) {
        curve_.add(marks[step] / last_mark_, ends_a_day(quotes_.market, marked_));
        if (curve_.ruined()) return;
        last_mark_ = marks[step];
        trades_.exposed_bars += held_count_ == 0 ? 0 : 1;
      }
      constexpr double kFar = 1e50;
      if (last_mark_ < kFar && last_mark_ > 1 / kFar) continue;
      for (int i = 0; i < held_count_; ++i) seats_[held_[i]].units /= last_mark_;
      cash_ /= std::exchange(last_mark_, 1);
    }
  }

  const Quotes& quotes_;
  AllTerms terms_;
  Seat* seats_;
  int* held_;
  Order* orders_;
  int held_count_ = 0;
  int order_count_ = 0;
  double cash_ = 1;
  double last_mark_ = 1;
  int marked_;
  Curve curve_;
  TradeTotals trades_;
};

struct RotationRow {
  std::size_t row;
  std::size_t model;
  AllTerms terms;
};

/// Runs the account of each row.
struct Rotate {
  Quotes quotes;
  const Candidate* candidates;  ///< As RankScores leaves them, and likewise the counts.
  const int* counts;
  const RotationRow* rows;
  RotationRoom rooms;
  DayRecords records;
  Metrics* metrics;

  HEADROOM_HOST_DEVICE void operator()(int task) const {
    const RotationRow& own = rows[task];
    const std::ptrdiff_t first = std::ptrdiff_t{task} * quotes.symbols;
    RotationAccount account(quotes, own.terms,
                            {rooms.seats + first, rooms.held + first, rooms.orders + 2 * first},
                            Curve(records, own.row));
    for (int decision = 0; decision < quotes.decision_count; ++decision) {
      const std::size_t ranking = own.model * quotes.decision_count + decision;
      account.rebalance(decision, candidates + ranking * quotes.symbols, counts[ranking]);
    }
    metrics[task] = account.finish();
  }
};

}  // namespace headroom::backtest

// The trade walk with stops or a time exit. What a stop does depends on the entry, so the positions are no
// longer a function of the bits alone. Quiet bars are still skipped, by a table of their ranges.
#pragma once

#include <type_traits>

#include "backtest/accounts/walk.hpp"

namespace headroom::backtest {

/// What an account with stops keeps from tile to tile, beside its position.
struct StopState {
  double best = 0;   ///< The furthest price in the position's favour, times its side.
  int deadline = 0;  ///< The bar at whose close the time is up; 0 for none.
  // After a stop, that side may not enter again until its entry rule has been false.
  bool long_blocked = false;
  bool short_blocked = false;

  bool operator==(const StopState&) const = default;
};

/// Stands in for the Stake of stake.hpp where every entry takes all the equity and every stop is a fraction.
struct NoStake {};

/// One combination over one word. Prices are multiplied by the side, so that higher is always better.
template <class Stake>
class StopWalk {
 public:
  HEADROOM_HOST_DEVICE StopWalk(const TileWalk& walk, const Terms& terms, const WordSpan& span,
                                Holding& holding, StopState& state, Account& account, const Stake& stake)
      : market_(walk.market),
        terms_(terms),
        span_(span),
        ranges_(span.closes + walk.tile.runs * kRunExtremes),
        holding_(holding),
        state_(state),
        account_(account),
        stake_(stake) {}

  HEADROOM_HOST_DEVICE void walk(const Signals& signals) {
    const Sides calls = signals.calls();
    const int last = latest_bar(span_.bars);
    for (int bar = 0; bar <= last && !account_.ruined(); ++bar) {
      if (holding_.side == holding_.wanted) {
        const Word ahead =
            (changes(signals, calls) | due() | funded() | span_.pauses | Word{1} << last) & ~first_bars(bar);
        bar = holding_.side == 0 ? earliest_bar(ahead) : first_touch(bar, earliest_bar(ahead));
        pay_funding(bar);
      } else {
        pay_funding(bar);
        fill(bar);
      }
      if (holding_.side != 0) try_stops(bar);
      judge(signals, calls, bar);
      if (!market_.fills_next_bar && holding_.wanted != holding_.side) fill(bar);
      if constexpr (kHasStake) {
        if (holding_.side != 0 && has_bar(bits(market_.flat_bars), bar))
          leave(bar, market_.close[span_.first_bar + bar]);
      }
      if (has_bar(span_.pauses, bar) && mark_until(bar + 1) && has_bar(span_.day_ends, bar)) {
        if constexpr (kHasStake) stake_.close_day(account_);
        account_.close_day();
      }
    }
  }

 private:
  static constexpr double kNoLevel = 1e300;
  static constexpr bool kHasStake = !std::is_same_v<Stake, NoStake>;

  [[nodiscard]] HEADROOM_HOST_DEVICE Word bits(const Word* bars) const {
    return bars == nullptr ? 0 : bars[span_.first_bar / kWordBars];
  }

  /// The bars at whose open the position pays or receives.
  [[nodiscard]] HEADROOM_HOST_DEVICE Word funded() const {
    return kHasStake && holding_.side != 0 ? bits(market_.funding_bars) : 0;
  }

  HEADROOM_HOST_DEVICE void pay_funding([[maybe_unused]] int bar) {
    if constexpr (kHasStake) {
      if (has_bar(funded(), bar) && mark_until(bar))
        stake_.pay_funding(market_, span_.first_bar + bar, holding_.side, account_);
    }
  }

  /// The bars at whose close the wanted side changes, or a blocked side becomes free.
  [[nodiscard]] HEADROOM_HOST_DEVICE Word changes(const Signals& signals, const Sides& calls) const {
    const Word free_longs = state_.long_blocked ? ~signals.entries.longs : 0;
    const Word free_shorts = state_.short_blocked ? ~signals.entries.shorts : 0;
    const Word frees = free_longs | free_shorts;
    if (holding_.wanted > 0) return frees | calls.shorts | signals.exits.longs;
    if (holding_.wanted < 0) return frees | calls.longs | signals.exits.shorts;
    return frees | (state_.long_blocked ? 0 : calls.longs) | (state_.short_blocked ? 0 : calls.shorts);
  }

  /// The deadline, if it lies in this word.
  [[nodiscard]] HEADROOM_HOST_DEVICE Word due() const {
    const auto bar = static_cast<unsigned>(state_.deadline - span_.first_bar);
    return state_.deadline != 0 && bar < kWordBars ? Word{1} << bar : 0;
  }

  HEADROOM_HOST_DEVICE void judge(const Signals& signals, const Sides& calls, int bar) {
    state_.long_blocked = state_.long_blocked && has_bar(signals.entries.longs, bar);
    state_.short_blocked = state_.short_blocked && has_bar(signals.entries.shorts, bar);
    const int before = holding_.wanted;
    const bool time_is_up = before != 0 && span_.first_bar + bar == state_.deadline;
    int called = calls.at(bar);
    if (time_is_up) {
      // As an exit rule would, it cancels its own side's entry.
      const Word opposite = before > 0 ? signals.entries.shorts & ~signals.exits.shorts
                                       : signals.entries.longs & ~signals.exits.longs;
      called = has_bar(opposite, bar) ? -before : 0;
    }
    if (called != 0 && !(called > 0 ? state_.long_blocked : state_.short_blocked)) {
      holding_.wanted = called;
      if constexpr (kHasStake) {
        if (called != before && mark_until(bar) && !stake_.fix(span_.first_bar + bar)) holding_.wanted = 0;
      }
      if (called != before && terms_.max_bars > 0)
        state_.deadline = span_.first_bar + bar + static_cast<int>(terms_.max_bars);
    } else if (time_is_up || has_bar(before > 0 ? signals.exits.longs : signals.exits.shorts, bar)) {
      holding_.wanted = 0;
    }
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE Extremes signed_range(int begin, int end) const {
    const int step = span_.first_bar & (kRunBars - 1);
    const Extremes range = extremes_between(ranges_, step + begin, step + end);
    return holding_.side > 0 ? range : Extremes{.low = -range.high, .high = -range.low};
  }

  /// `way` is 1 for a level above `from`, and -1 for one below.
  [[nodiscard]] HEADROOM_HOST_DEVICE double level(double from, double way, double fraction,
                                                  [[maybe_unused]] Gauge gauge) const {
    if constexpr (kHasStake) {
      if (const double distance = stake_.distance(gauge); distance > 0) return from + way * distance;
    }
    return fraction == 0 ? way * kNoLevel : from * (1 + holding_.side * (way * fraction));
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE double stop_level(double best) const {
    return greater(level(holding_.side * account_.entry_price(), -1, terms_.stop_loss, kStopLossGauge),
                   level(best, -1, terms_.trailing_stop, kTrailingGauge));
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE double target_level() const {
    return level(holding_.side * account_.entry_price(), 1, terms_.take_profit, kTakeProfitGauge);
  }

  /// A price that ties with a level has reached it.
  HEADROOM_HOST_DEVICE static bool reaches(double gap, double level) {
    return gap <= kTieBand * std::abs(level);
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE bool may_touch(const Extremes& range, double best) const {
    const double stop = stop_level(best);
    const double target = target_level();
    return reaches(range.low - stop, stop) || reaches(target - range.high, target);
  }

  /// Finds by bisection the first bar before `end` that touches a stop or the target, or else `end`.
  HEADROOM_HOST_DEVICE int first_touch(int bar, int end) {
    for (int count = end - bar; bar < end; count = lesser(count, end - bar)) {
      const Extremes range = signed_range(bar, bar + count);
      const double best = greater(state_.best, range.high);
      if (!may_touch(range, count == 1 ? state_.best : best)) {
        state_.best = best;
        bar += count;
      } else if (count == 1) {
        break;
      } else {
        count /= 2;
      }
    }
    return bar;
  }

  HEADROOM_HOST_DEVICE void try_stops(int bar) {
    const Extremes range = signed_range(bar, bar + 1);
    if (!may_touch(range, state_.best)) {
      state_.best = greater(state_.best, range.high);
      return;
    }
    const int side = holding_.side;
    leave(bar, side * exit_price(span_.first_bar + bar, range));
    if constexpr (kHasStake) {
      if (stake_.reenters()) return;
    }
    (side > 0 ? state_.long_blocked : state_.short_blocked) = true;
  }

  HEADROOM_HOST_DEVICE void leave(int bar, double price) {
    holding_.side = holding_.wanted = 0;
    trade(bar, price);
  }

  HEADROOM_HOST_DEVICE void trade(int bar, double price) {
    if (!mark_until(bar)) return;
    if constexpr (kHasStake) {
      stake_.fill(price, holding_.side, account_);
    } else {
      account_.fill(price, holding_.side);
    }
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE double exit_price(int bar, const Extremes& range) const {
    const double stop = stop_level(state_.best);
    const double target = target_level();
    if (market_.open != nullptr) {
      const double open = holding_.side * market_.open[bar];
      if (reaches(open - stop, stop) || reaches(target - open, target)) return open;
    }
    // Without an open, a bar that lies wholly past a level has gapped.
    return reaches(range.low - stop, stop) ? lesser(stop, range.high) : greater(target, range.low);
  }

  HEADROOM_HOST_DEVICE void fill(int bar) {
    holding_.side = holding_.wanted;
    holding_.entry_bar = span_.first_bar + bar;
    trade(bar, market_.fill_price[holding_.entry_bar]);
    state_.best = holding_.side * account_.entry_price();
  }

  /// Returns false once the account is ruined.
  HEADROOM_HOST_DEVICE bool mark_until(int bar) {
    if (!account_.ruined()) account_.mark_until(span_.first_bar + bar, span_.closes);
    return !account_.ruined();
  }

  const Market& market_;
  const Terms& terms_;
  const WordSpan& span_;
  const Extremes* ranges_;
  Holding& holding_;
  StopState& state_;
  Account& account_;
  Stake stake_;
};

}  // namespace headroom::backtest

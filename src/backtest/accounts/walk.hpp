// The event-driven trade walk over one tile. It visits only bars where a trade fills or a day ends.
//
// With one piece of time, `walk` extends each account's history. Several pieces make a parallel scan:
// `find_transition` and `open_piece` find each one's first position, all are walked at once, and `join_group`
// and `join` chain them.
#pragma once

#include <cmath>
#include <cstddef>

#include "backtest/accounts/account.hpp"
#include "backtest/accounts/extremes.hpp"
#include "backtest/accounts/plan.hpp"
#include "backtest/accounts/positions.hpp"
#include "backtest/accounts/stretch.hpp"
#include "base/host_device.hpp"

namespace headroom::backtest {

/// The bars of one word.
struct WordSpan {
  int first_bar;
  Word bars;  ///< The bars that exist: the last word may be short.
  Word day_ends;
  Word pauses;  ///< Where the closes must be marked: a day ends, or the run that `closes` covers.
  const Extremes* closes;
};

/// These point into the memory of the device that walks.
struct WalkBuffers {
  const Word* planes = nullptr;
  const Extremes* extremes = nullptr;
  const Combination* combinations = nullptr;
  const Terms* terms = nullptr;
  Stretch* histories = nullptr;       ///< Each account's summary up to this tile.
  Stretch* pieces = nullptr;          ///< [piece][combination]
  Transition* transitions = nullptr;  ///< Likewise.
};

struct TileWalk : WalkBuffers {
  Market market;
  TileShape shape;
  Tile tile;
  int combination_count = 0;
  int terms_stride = 0;
  Style style = Style::kOneSided;

  [[nodiscard]] HEADROOM_HOST_DEVICE bool is_split() const { return shape.pieces > 1; }
  [[nodiscard]] HEADROOM_HOST_DEVICE int piece_runs() const { return ceil_div(tile.runs, shape.pieces); }
  [[nodiscard]] HEADROOM_HOST_DEVICE int piece_count() const { return ceil_div(tile.runs, piece_runs()); }
  [[nodiscard]] HEADROOM_HOST_DEVICE int task_count() const { return piece_count() * combination_count; }
  [[nodiscard]] HEADROOM_HOST_DEVICE int group_task_count() const {
    return ceil_div(piece_count(), group_pieces()) * combination_count;
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE int end_run(int piece) const {
    return lesser((piece + 1) * piece_runs(), tile.runs);
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE SignalReader signals_of(int combination) const {
    return {planes, shape, combinations[combination], style};
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE const Terms& terms_of(int combination) const {
    return terms[combination * terms_stride];
  }

  /// The stretch that the walk of a piece extends.
  [[nodiscard]] HEADROOM_HOST_DEVICE Stretch& so_far(int combination, int piece) const {
    return is_split() ? pieces[piece * combination_count + combination] : histories[combination];
  }

  HEADROOM_HOST_DEVICE void find_transition(int task) const {
    const SignalReader signals = signals_of(task % combination_count);
    const int piece = task / combination_count;
    Transition transition;
    for (int word = piece * piece_runs() * kRunWords; word < end_run(piece) * kRunWords; ++word) {
      const int bar = tile.first_bar(0) + word * kWordBars;
      const Signals loaded = signals.load(word, bar);
      for (Holding& holding : transition.ends) advance(loaded, bar, market.fills_next_bar, holding);
    }
    transitions[task] = transition;
  }

  /// Finds a piece's first position. It looks back to the last constant transition, which is seldom far.
  HEADROOM_HOST_DEVICE void open_piece(int task) const {
    const int combination = task % combination_count;
    const int piece = task / combination_count;
    const Transition* own = transitions + combination;
    int from = greater(piece - 1, 0);
    while (from > 0 && !own[from * combination_count].is_constant()) --from;
    Stretch start{.worst = histories[combination].worst, .holding = histories[combination].holding};
    for (; from < piece; ++from) {
      start.holding = own[from * combination_count].after(start.holding, tile.first_bar(from * piece_runs()));
    }
    pieces[task] = start;
  }

  /// `kIsDaily` is for a market where each bar ends a day. On a GPU that is a kernel of its own.
  template <bool kIsDaily>
  HEADROOM_HOST_DEVICE void walk(int combination, int piece) const {
    walk_with(combination, piece,
              [&](const Signals& signals, const WordSpan& span, Holding& holding, Account& account) {
                const PositionWord position =
                    advance(signals, span.first_bar, market.fills_next_bar, holding);
                if constexpr (kIsDaily) {
                  walk_days(position, span, account);
                } else {
                  walk_word(position, span, account);
                }
              });
  }

  /// Hands each word of a piece to `walk_one`, and starts a new account before one leaves the range of a
  /// double. `cash` is as in Account, for the position that is held then.
  template <class WalkOne>
  HEADROOM_HOST_DEVICE void walk_with(int combination, int piece, const WalkOne& walk_one,
                                      const double* cash = nullptr) const {
    const SignalReader signals = signals_of(combination);
    Stretch& walked = so_far(combination, piece);
    int run = piece * piece_runs();
    const int end = end_run(piece);
    while (run < end && !walked.ruined) {
      Holding holding = walked.holding;
      Account account(market, holding, tile.first_bar(run), walked.worst, terms_of(combination).slippage,
                      cash == nullptr ? 0 : *cash);
      for (; run < end && !account.ruined() && !account.far_from_start(); ++run) {
        const int end_bar = lesser(tile.first_bar(run + 1), market.bars);
        int word = run * kRunWords;
        for (int bar = tile.first_bar(run); bar < end_bar && !account.ruined(); bar += kWordBars, ++word) {
          walk_one(signals.load(word, bar), span_of(word), holding, account);
        }
      }
      walked.join(account.finish(holding));
    }
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE WordSpan span_of(int word) const {
    const int first_bar = tile.first_bar(0) + word * kWordBars;
    const Word bars = first_bars(market.bars - first_bar);
    const Word day_ends = market.day_ends[first_bar / kWordBars];
    const Word end_of_run = word % kRunWords == kRunWords - 1 ? Word{1} << (kWordBars - 1) : 0;
    return {first_bar, bars, day_ends, (day_ends | end_of_run) & bars,
            extremes + word / kRunWords * kRunExtremes};
  }

  /// Chains the pieces of one group into its first.
  HEADROOM_HOST_DEVICE void join_group(int task) const {
    const int combination = task % combination_count;
    const int first = task / combination_count * group_pieces();
    chain(so_far(combination, first), combination, first + 1, lesser(first + group_pieces(), piece_count()),
          1);
  }

  HEADROOM_HOST_DEVICE void join(int combination) const {
    chain(histories[combination], combination, 0, piece_count(), group_pieces());
  }

 private:
  /// Joining in two rounds takes the fewest steps with sqrt(pieces) in a group.
  [[nodiscard]] HEADROOM_HOST_DEVICE int group_pieces() const {
    return static_cast<int>(std::sqrt(static_cast<double>(piece_count())));
  }

  HEADROOM_HOST_DEVICE void chain(Stretch& head, int combination, int first, int end, int stride) const {
    Stretch whole = head;
    for (int piece = first; piece < end; piece += stride) whole.join(so_far(combination, piece));
    head = whole;
  }

  /// Every bar is an event, so none is searched for.
  HEADROOM_HOST_DEVICE void walk_days(const PositionWord& position, const WordSpan& span,
                                      Account& account) const {
    const int count = lesser(market.bars - span.first_bar, kWordBars);
    // The account is flat before its first bar, and those are no days of it.
    int bar = lesser(greater(market.first_bar - span.first_bar, 0), count);
    account.mark_until(span.first_bar + bar, span.closes);
    FewDays days;
    for (; bar < count && !account.ruined(); ++bar) {
      if (has_bar(position.fills, bar)) {
        account.fill(market.fill_price[span.first_bar + bar], position.held.at(bar));
        if (account.ruined()) break;
      }
      account.mark_a_day(days);
    }
    account.add_days(days);
  }

  HEADROOM_HOST_DEVICE void walk_word(const PositionWord& position, const WordSpan& span,
                                      Account& account) const {
    Word fills = position.fills & span.bars;
    Word pauses = span.pauses;
    while ((fills | pauses) != 0) {
      // On a bar with both, the fill comes first, since the close is marked in the new position.
      const int bar = earliest_bar(fills | pauses);
      const bool is_fill = has_bar(fills, bar);
      account.mark_until(span.first_bar + bar + (is_fill ? 0 : 1), span.closes);
      if (account.ruined()) return;
      if (is_fill) {
        fills &= fills - 1;
        account.fill(market.fill_price[span.first_bar + bar], position.held.at(bar));
        if (account.ruined()) return;
      } else {
        pauses &= pauses - 1;
        if (has_bar(span.day_ends, bar)) account.close_day();
      }
    }
  }
};

inline TileWalk plan_walk(const AccountPlan& plan, const Market& market, const Tile& tile,
                          const WalkBuffers& buffers) {
  return {buffers,
          market,
          plan.shape,
          tile,
          static_cast<int>(plan.combinations.size()),
          plan.terms.size() > 1 ? 1 : 0,
          plan.style};
}

}  // namespace headroom::backtest

// The walk with stops over one tile, and what becomes of its accounts at the end.
//
// A narrow grid cuts the tile into pieces of time, though nothing tells a piece's first state. But an account
// forgets its past at a fresh entry. So `guess` walks each piece from flat, `walk` walks it again from where
// the guess before it ended, and `join` repeats only those whose guess was wrong.
#pragma once

#include "backtest/accounts/stake.hpp"

namespace headroom::backtest {

/// All that an account takes from one piece of time into the next.
struct Seam {
  Holding holding;
  StopState stop;
  StakeState stake;
};

/// These point into the memory of the device that walks.
struct StopBuffers {
  const Sizing* sizings = nullptr;  ///< Null without stakes.
  const double* series = nullptr;
  Seam* seams = nullptr;    ///< For each combination, up to this tile. They start as zeros.
  Seam* guesses = nullptr;  ///< [piece][combination]
  Seam* ends = nullptr;     ///< Likewise.
  Pool pool;
};

template <bool kHasStake>
class StopTiles {
 public:
  HEADROOM_HOST_DEVICE StopTiles(const TileWalk& walk, const StopBuffers& buffers)
      : walk_(walk), buffers_(buffers) {}

  /// For a tile of one piece.
  HEADROOM_HOST_DEVICE void walk_whole(int combination) const {
    if (walk_.histories[combination].ruined) return;
    Seam seam = buffers_.seams[combination];
    extend(combination, 0, seam);
    buffers_.seams[combination].stop = seam.stop;
    if constexpr (kHasStake) buffers_.seams[combination].stake = seam.stake;
  }

  HEADROOM_HOST_DEVICE void guess(int task) const {
    buffers_.guesses[task] = walk_from(task, task < count() ? buffers_.seams[task] : Seam());
  }

  HEADROOM_HOST_DEVICE void walk(int task) const {
    buffers_.ends[task] =
        task < count() ? buffers_.guesses[task] : walk_from(task, buffers_.guesses[task - count()]);
  }

  HEADROOM_HOST_DEVICE void join(int combination) const {
    Stretch whole = walk_.histories[combination];
    Seam seam = buffers_.seams[combination];
    for (int task = combination; task < walk_.task_count() && !whole.ruined; task += count()) {
      seam = task < count() || are_alike(seam, buffers_.guesses[task - count()]) ? buffers_.ends[task]
                                                                                 : walk_from(task, seam);
      whole.join(walk_.pieces[task]);
    }
    walk_.histories[combination] = whole;
    buffers_.seams[combination] = seam;
  }

 private:
  [[nodiscard]] HEADROOM_HOST_DEVICE int count() const { return walk_.combination_count; }

  HEADROOM_HOST_DEVICE static bool are_alike(const Seam& a, const Seam& b) {
    return a.holding == b.holding && a.stop == b.stop && (!kHasStake || a.stake == b.stake);
  }

  /// Returns the piece's last state, without what is left of trades that are over.
  [[nodiscard]] HEADROOM_HOST_DEVICE Seam walk_from(int task, Seam seam) const {
    const Stretch& history = walk_.histories[task % count()];
    walk_.pieces[task] = {.worst = history.worst, .holding = seam.holding, .ruined = history.ruined};
    extend(task % count(), task / count(), seam);
    seam.holding = walk_.pieces[task].holding;
    if (seam.holding.side != 0) return seam;
    seam.holding.entry_bar = 0;
    seam.stop.best = 0;
    if (seam.holding.wanted != 0) return seam;
    seam.stop.deadline = 0;
    seam.stake.gauges = {};
    return seam;
  }

  HEADROOM_HOST_DEVICE void extend(int combination, int piece, Seam& seam) const {
    if constexpr (kHasStake) {
      const Sizing& sizing = buffers_.sizings[combination];
      TileWalk walk = walk_;
      walk.market.fee = sizing.terms.fee;
      const Terms terms = sizing.terms;
      const StakeSource source{sizing, buffers_.series, seam.stake, buffers_.pool};
      const Stake stake(walk, combination, source);
      const auto walk_word = [&](Signals signals, const WordSpan& span, Holding& holding, Account& account) {
        if (walk.market.closed_bars != nullptr) {
          const Word closed = walk.market.closed_bars[span.first_bar / kWordBars];
          signals = {{signals.entries.longs & ~closed, signals.entries.shorts & ~closed},
                     {signals.exits.longs | closed, signals.exits.shorts | closed}};
        }
        StopWalk(walk, terms, span, holding, seam.stop, account, stake).walk(signals);
      };
      walk.walk_with(combination, piece, walk_word, &seam.stake.cash);
      if (buffers_.pool.totals != nullptr && walk.histories[combination].ruined) stake.pool_return(-1);
    } else {
      const Terms terms = walk_.terms_of(combination);
      walk_.walk_with(combination, piece,
                      [&](const Signals& signals, const WordSpan& span, Holding& holding, Account& account) {
                        StopWalk(walk_, terms, span, holding, seam.stop, account, NoStake()).walk(signals);
                      });
    }
  }

  const TileWalk& walk_;
  const StopBuffers& buffers_;
};

/// After the last tile: takes the funding off an open trade, and adds the account to its pool.
HEADROOM_HOST_DEVICE inline void settle_stake(const StakeState& stake, const Pool& pool, int combination,
                                              Stretch& whole) {
  if (whole.holding.side != 0 && !whole.ruined) whole.open_profit -= stake.funding;
  if (pool.totals == nullptr) return;
  PoolTotals& totals = pool.totals[combination];
  totals.trades.join(whole.trades);
  totals.trades.exposed_bars = 0;
  totals.exposed_bars += whole.trades.exposed_bars;
  totals.open_profit += whole.open_profit;
}

/// Throws InputError if a gauge had no meaning.
inline void require_no_fault(const StakeState& stake) {
  if (stake.has_fault) refuse_gauge(stake.fault, stake.fault_value, stake.fault_bar);
}

}  // namespace headroom::backtest

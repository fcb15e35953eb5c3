// From the bits of the rules to the position held, 64 bars at a time.
#pragma once

#include <array>

#include "backtest/rule_planes.hpp"
#include "base/host_device.hpp"

namespace headroom::backtest {

/// The position at a bar's close. A side is 1 for long, -1 for short and 0 for flat.
struct Holding {
  int side = 0;
  int wanted = 0;  ///< What the rules ask for; ahead of `side` while a fill waits for the next open.
  int entry_bar = 0;

  HEADROOM_HOST_DEVICE bool operator==(const Holding& other) const {
    return side == other.side && wanted == other.wanted && entry_bar == other.entry_bar;
  }
};

/// The position at the end of a piece of time, for each of the three sides that may be wanted at its start.
/// Composing these gives each piece its first position without walking the pieces before it.
struct Transition {
  static constexpr int kEarlier = -1;  ///< In place of an entry bar, where the piece has no fill.

  std::array<Holding, 3> ends = {{{.side = -1, .wanted = -1, .entry_bar = kEarlier},
                                  {.side = 0, .wanted = 0, .entry_bar = kEarlier},
                                  {.side = 1, .wanted = 1, .entry_bar = kEarlier}}};

  /// Whether the piece ends in the same position whatever position it starts in.
  [[nodiscard]] HEADROOM_HOST_DEVICE bool is_constant() const {
    return ends[0] == ends[1] && ends[1] == ends[2];
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE Holding after(const Holding& start, int first_bar) const {
    Holding end = ends[start.wanted + 1];
    const bool fill_was_waiting = start.side != start.wanted;
    if (end.entry_bar == kEarlier) end.entry_bar = fill_was_waiting ? first_bar : start.entry_bar;
    return end;
  }
};

struct PositionWord {
  Sides held;
  Word fills = 0;  ///< The bars on which the position changes.
};

/// Takes the word that starts at `first_bar`, and moves `holding` to its end.
HEADROOM_HOST_DEVICE inline PositionWord advance(const Signals& signals, int first_bar, bool fills_next_bar,
                                                 Holding& holding) {
  const Sides calls = signals.calls();
  const Sides wanted{.longs = latch(calls.longs, calls.shorts | signals.exits.longs, holding.wanted > 0),
                     .shorts = latch(calls.shorts, calls.longs | signals.exits.shorts, holding.wanted < 0)};
  const Sides held = fills_next_bar ? wanted.after(holding.wanted) : wanted;
  const Sides before = held.after(holding.side);
  const Word fills = (held.longs ^ before.longs) | (held.shorts ^ before.shorts);
  holding.wanted = wanted.at(kWordBars - 1);
  holding.side = held.at(kWordBars - 1);
  if (fills != 0) holding.entry_bar = first_bar + latest_bar(fills);
  return {.held = held, .fills = fills};
}

}  // namespace headroom::backtest

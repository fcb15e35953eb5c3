// From the bits of the rules to the position held, 64 bars at a time.
#pragma once

#include <array>
#include <cstddef>

#include "backtest/bits.hpp"
#include "backtest/plan.hpp"
#include "backtest/tile.hpp"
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

/// How a piece of time ends for each side that may be wanted at its start, so that pieces need not wait
/// for each other to learn their first position.
struct Passage {
  static constexpr int kEarlier = -1;  ///< In place of an entry bar, where the piece has no fill.

  std::array<Holding, 3> ends = {{{.side = -1, .wanted = -1, .entry_bar = kEarlier},
                                  {.side = 0, .wanted = 0, .entry_bar = kEarlier},
                                  {.side = 1, .wanted = 1, .entry_bar = kEarlier}}};

  /// Whether the end is the same whatever came before.
  [[nodiscard]] HEADROOM_HOST_DEVICE bool forgets() const { return ends[0] == ends[1] && ends[1] == ends[2]; }

  [[nodiscard]] HEADROOM_HOST_DEVICE Holding after(const Holding& start, int first_bar) const {
    Holding end = ends[start.wanted + 1];
    const bool fill_was_waiting = start.side != start.wanted;
    if (end.entry_bar == kEarlier) end.entry_bar = fill_was_waiting ? first_bar : start.entry_bar;
    return end;
  }
};

struct Sides {
  Word longs = 0;
  Word shorts = 0;

  [[nodiscard]] HEADROOM_HOST_DEVICE int at(int bar) const {
    return static_cast<int>(has_bar(longs, bar)) - static_cast<int>(has_bar(shorts, bar));
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE Sides after(int side_before) const {
    return {.longs = delayed(longs, side_before > 0), .shorts = delayed(shorts, side_before < 0)};
  }
};

struct PositionWord {
  Sides held;
  Word fills = 0;  ///< The bars on which the position changes.
};

/// Where each rule holds.
struct Signals {
  Sides entries;
  Sides exits;

  /// Where the rules ask for a side. An exit beats its own side's entry, and two entries cancel.
  [[nodiscard]] HEADROOM_HOST_DEVICE Sides calls() const {
    const Word longs = entries.longs & ~exits.longs;
    const Word shorts = entries.shorts & ~exits.shorts;
    return {.longs = longs & ~shorts, .shorts = shorts & ~longs};
  }
};

/// Reads one combination's signals from the planes.
class SignalReader {
 public:
  SignalReader() = default;
  HEADROOM_HOST_DEVICE SignalReader(const Word* planes, const TileShape& shape, const Combination& rules,
                                    Style style)
      : long_plane_(planes + shape.plane_start(rules.go_long.plane)),
        short_plane_(planes + shape.plane_start(rules.go_short.plane)),
        rules_(rules),
        style_(style) {}

  /// Of the word of the tile that starts at `first_bar`.
  [[nodiscard]] HEADROOM_HOST_DEVICE Signals load(int word, int first_bar) const {
    const std::ptrdiff_t at = std::ptrdiff_t{word} * kRowPlanes;
    Signals signals{.entries = {.longs = rules_.go_long.negated ? ~long_plane_[at] : long_plane_[at],
                                .shorts = rules_.go_short.negated ? ~short_plane_[at] : short_plane_[at]}};
    if (first_bar < greater(rules_.go_long.first_defined, rules_.go_short.first_defined)) {
      signals.entries.longs &= ~first_bars(rules_.go_long.first_defined - first_bar);
      signals.entries.shorts &= ~first_bars(rules_.go_short.first_defined - first_bar);
    }
    if (style_ == Style::kWithExits)
      signals.exits = {.longs = long_plane_[at + 2], .shorts = short_plane_[at + 2]};
    if (style_ == Style::kOneSided)
      signals.exits = {.longs = ~signals.entries.longs, .shorts = ~signals.entries.shorts};
    return signals;
  }

 private:
  const Word* long_plane_ = nullptr;
  const Word* short_plane_ = nullptr;
  Combination rules_;
  Style style_ = Style::kOneSided;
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

// What passes from signals/ to accounts/: for each rule a bit plane, with a bit set on each bar where it
// holds, and the series that some terms of trading read. Neither folder includes the other.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "backtest/market/axis.hpp"
#include "backtest/tile.hpp"

namespace headroom::backtest {

/// The plane that holds a rule's bits. By default the rule is absent, and never true.
struct Condition {
  int plane = 0;
  int first_defined = kNever;
  bool negated = false;
};

/// A combination's entry rules. The plane of each one's exit rule, if any, has an index higher by 2.
struct Combination {
  Condition go_long;
  Condition go_short;
};

/// Where the logic writes the rules of each combination in turn.
struct LogicPlanes {
  int first = 0;
  int rules = 0;  ///< 0 where the accounts read comparisons directly.

  [[nodiscard]] HEADROOM_HOST_DEVICE Combination of(int combination) const {
    const int plane = first + combination * rules;
    return {{.plane = plane, .first_defined = 0}, {.plane = plane + 1, .first_defined = 0}};
  }
};

/// The terms that may be a series, whose value on a signal's bar counts.
enum Gauge : std::uint8_t {
  kStopLossGauge,
  kTakeProfitGauge,
  kTrailingGauge,
  kSizeGauge,
  kScoreGauge,
  kGauges
};

/// Where a gauge lies among the series of a tile.
struct GaugePlace {
  int series = -1;  ///< For a term that is no series.
  int first_defined = 0;

  /// NaN where it is undefined.
  [[nodiscard]] HEADROOM_HOST_DEVICE double read(const double* values, const TileShape& shape,
                                                 const Tile& tile, int bar) const {
    return bar < first_defined ? NAN
                               : values[shape.run_start(series, 0) + shape.offset(bar - tile.first_bar(0))];
  }
};

using GaugePlaces = std::array<GaugePlace, kGauges>;

enum class Style : std::uint8_t {
  kOneSided,  ///< Flat wherever the one rule fails.
  kLatched,   ///< Held until the opposite rule, a stop or the time is up.
  kWithExits,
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

/// The four rules over one word of bars.
struct Signals {
  Sides entries;
  Sides exits;

  /// The bars on which the rules ask for a side. An exit overrides its side's entry, and two entries cancel.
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

  /// Loads one word of the tile. `first_bar` is that word's first bar.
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

/// The same signals for one combination, as a byte of these flags for each bar.
enum Signal : std::uint8_t {
  kGoLong = 1,
  kGoShort = 2,
  kExitLong = 4,
  kExitShort = 8,
  kBorderline = 16,  ///< A comparison lay so near the edge of the tie band that rounding decided it.
};

using BarSignals = std::vector<std::uint8_t>;

}  // namespace headroom::backtest

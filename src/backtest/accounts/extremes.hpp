// The lowest and highest price between any two bars of a run, in two loads: a sparse table.
#pragma once

#include <cstddef>

#include "backtest/accounts/plan.hpp"
#include "base/host_device.hpp"

namespace headroom::backtest {

struct alignas(2 * sizeof(double)) Extremes {
  double low;
  double high;
};

/// Entry `step` of level k covers the 2^k bars from that step on.
inline constexpr int kExtremeLevels = kRunShift;
inline constexpr std::ptrdiff_t kRunExtremes = std::ptrdiff_t{kExtremeLevels} * kRunBars;

HEADROOM_HOST_DEVICE inline Extremes widest(Extremes a, Extremes b) {
  return {.low = lesser(a.low, b.low), .high = greater(a.high, b.high)};
}

/// The range of a bar, over those of its four prices that the market has.
HEADROOM_HOST_DEVICE inline Extremes range_of(const Market& market, int bar) {
  Extremes range{.low = market.close[bar], .high = market.close[bar]};
  if (market.open != nullptr) range = widest(range, {.low = market.open[bar], .high = market.open[bar]});
  if (market.low != nullptr) range.low = lesser(range.low, market.low[bar]);
  if (market.high != nullptr) range.high = greater(range.high, market.high[bar]);
  return range;
}

/// Each run of a tile has a table of its closes. With stops, tables of the bars' ranges follow them.
HEADROOM_HOST_DEVICE inline int table_count(int runs, bool has_stops) { return has_stops ? 2 * runs : runs; }

/// Fills one entry of one of a tile's tables. The level below must be complete.
HEADROOM_HOST_DEVICE inline void tabulate_extremes(Extremes* tables, const Market& market, const Tile& tile,
                                                   int index, int level, int step) {
  Extremes* table = tables + index * kRunExtremes;
  if (level == 0) {
    const bool of_closes = index < tile.runs;
    const int bar = lesser(tile.first_bar(of_closes ? index : index - tile.runs) + step, market.bars - 1);
    table[step] =
        of_closes ? Extremes{.low = market.close[bar], .high = market.close[bar]} : range_of(market, bar);
    return;
  }
  const int below = (level - 1) * kRunBars;
  const int second_half = lesser(step + (1 << (level - 1)), kRunBars - 1);
  table[(level * kRunBars) + step] = widest(table[below + step], table[below + second_half]);
}

/// The extremes over the steps [begin, end).
HEADROOM_HOST_DEVICE inline Extremes extremes_between(const Extremes* table, int begin, int end) {
  const int level = latest_bar(static_cast<unsigned>(end - begin - 1) | 1U);
  return widest(table[(level * kRunBars) + begin], table[(level * kRunBars) + end - (1 << level)]);
}

}  // namespace headroom::backtest

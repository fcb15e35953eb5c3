// A rotation's scores at each decision, and the symbols in their order. A model is a set of rows that share
// these, since they differ only in their places or costs.
#pragma once

#include <algorithm>
#include <cfloat>
#include <iterator>

#include "backtest/accounts/plan.hpp"

namespace headroom::backtest {

struct Candidate {
  double score;
  int symbol;
};

/// Notes one symbol's scores in a tile, for each combination of a plan.
struct NoteScores {
  const Word* planes;
  const double* series;
  TileShape shape;
  Tile tile;
  Style style;
  const Combination* combinations;
  const Sizing* sizings;
  int decisions;
  int symbols;
  const int* latest;      ///< As in Quotes, from this symbol on.
  Candidate* candidates;  ///< [model][decision][symbol], from this symbol and plan on. They start as NaN.

  HEADROOM_HOST_DEVICE void operator()(int combination) const {
    const SignalReader signals(planes, shape, combinations[combination], style);
    for (std::ptrdiff_t decision = 0; decision < decisions; ++decision) {
      const int bar = latest[decision * symbols];
      if (bar < tile.first_bar(0) || bar >= tile.first_bar(tile.runs)) continue;
      const int step = bar % kWordBars;
      if (!has_bar(signals.load((bar - tile.first_bar(0)) / kWordBars, bar - step).entries.longs, step))
        continue;
      candidates[(std::ptrdiff_t{combination} * decisions + decision) * symbols].score =
          sizings[combination].gauges[kScoreGauge].read(series, shape, tile, bar);
    }
  }
};

/// Brings the best candidates of one model and decision to the front, the highest score first: as many as any
/// row has places, and those that may tie with them.
struct RankScores {
  Candidate* candidates;
  int* counts;
  int symbols;
  int most_places;

  HEADROOM_HOST_DEVICE void operator()(int ranking) const {
    Candidate* first = candidates + std::ptrdiff_t{ranking} * symbols;
    int usable = 0;
    for (int symbol = 0; symbol < symbols; ++symbol) {
      if (std::abs(first[symbol].score) <= DBL_MAX) first[usable++] = {first[symbol].score, symbol};
    }
    const auto is_worse = [](const Candidate& a, const Candidate& b) {
      return a.score != b.score ? a.score < b.score : a.symbol > b.symbol;
    };
    const std::reverse_iterator heap(first + usable);
    std::make_heap(heap, heap + usable, is_worse);
    int count = 0;
    for (; count < usable; ++count) {
      if (count >= most_places) {
        const double last = first[most_places - 1].score;
        if (last - heap->score > 4 * kTieBand * std::abs(last)) break;
      }
      std::pop_heap(heap, heap + (usable - count), is_worse);
    }
    counts[ranking] = count;
  }
};

}  // namespace headroom::backtest

// One rotation's account. It visits only the bars where something is traded, and marks those between a symbol
// at a time.
#pragma once

#include <span>
#include <vector>

#include "backtest/basket/basket.hpp"

namespace headroom::backtest {

/// What all the rotations of a job share: prices on the basket's own bars, and when each order would fill.
struct Quotes {
  explicit Quotes(const Job& job);

  std::size_t bars;
  std::size_t symbols;
  bool fills_next_bar;
  std::vector<double> closes;  ///< [symbol][bar], with the last close where a symbol has no bar.
  std::vector<double> opens;   ///< Likewise. Empty where orders fill at the close.
  std::vector<int> latest;     ///< [decision][symbol]: its own latest bar, or -1 where it may not be held.
  std::vector<int> fills;      ///< Likewise: the basket's bar on which an order fills, or kNever.
};

struct Candidate {
  double score;
  int symbol;
};

/// For each decision, the symbols that may be held, the highest score first.
using Rankings = std::vector<std::vector<Candidate>>;

/// `returns` is as in Curve.
Metrics rotate(const Job& job, const Quotes& quotes, const Rankings& rankings, const AllTerms& terms,
               std::vector<double>* returns);

}  // namespace headroom::backtest

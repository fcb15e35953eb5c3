// The CPU's inner loops, each compiled for every instruction set and chosen at run time.
#pragma once

#include <span>

#include "backtest/accounts/walk.hpp"
#include "backtest/signals/series_tile.hpp"

namespace headroom::backtest::cpu {

/// Any series but an input, over a whole tile.
void compute_runs(const Series& series, const SeriesTile& tile);

/// Some blocks over kRunAlignment runs from `first_run` on.
void compare_runs(std::span<const Block> blocks, const TileShape& shape, int first_run, const double* values,
                  Word* planes);

/// The most combinations in one vector.
inline constexpr int kWalkLanes = 8;

/// One piece of the combinations from `first` up to, and without, `end`.
void walk_combinations(const TileWalk& walk, int piece, int first, int end);

}  // namespace headroom::backtest::cpu

// The CPU's inner loops, each compiled for every instruction set and chosen at run time.
#pragma once

#include <span>

#include "backtest/signals/series_tile.hpp"

namespace headroom::backtest::cpu {

/// Computes any series that is not an input, over a whole tile.
void compute_runs(const Series& series, const SeriesTile& tile);

/// Compares some blocks over kRunAlignment runs from `first_run` on.
void compare_runs(std::span<const Block> blocks, const Band* bands, const TileShape& shape, int first_run,
                  const double* values, Word* planes);

}  // namespace headroom::backtest::cpu

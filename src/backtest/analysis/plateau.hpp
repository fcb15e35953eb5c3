// The median of a metric over each row and its neighbours in the grid.
#pragma once

#include <span>
#include <vector>

#include "backtest/grid.hpp"

namespace headroom::backtest {

/// Throws InputError if a row would have too many neighbours.
void require_few_neighbours(const Grid& grid);

/// Neighbours differ by at most one step in each parameter's sorted values. Those that `where` has dropped,
/// or whose metric is undefined, do not count.
std::vector<double> plateau_values(const Grid& grid, std::span<const Metrics> rows, std::size_t metric);

}  // namespace headroom::backtest

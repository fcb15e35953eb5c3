// Plans a part of a batch so that its rows match those of the whole batch to the last digit.
#pragma once

#include <algorithm>
#include <cstddef>

#include "backtest/job.hpp"
#include "backtest/kernels.hpp"

namespace headroom::backtest {

/// Consecutive rows of the grid.
struct Range {
  std::size_t first = 0;
  std::size_t end = 0;

  [[nodiscard]] std::size_t size() const { return end - first; }
  [[nodiscard]] Range within(Range bounds) const {
    return {std::clamp(first, bounds.first, bounds.end), std::clamp(end, bounds.first, bounds.end)};
  }
};

/// Some finished rows. They continue where the previous piece ended.
struct Piece {
  std::vector<Metrics> rows;
  Device device;
  double seconds = 0;  ///< The time since the previous piece.
};

/// An account's rounding depends on where time is cut into tiles and pieces, and on nothing else of its
/// batch. So these rows keep the shape of the batch that they would have been in.
Plan plan_slice(const Job& job, Range rows, const TileShape& batch);

}  // namespace headroom::backtest

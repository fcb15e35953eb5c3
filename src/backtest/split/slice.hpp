// Some of a batch's rows, to the last digit as the whole batch would give them.
#pragma once

#include <algorithm>
#include <cstddef>

#include "backtest/job.hpp"
#include "backtest/plan.hpp"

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

/// An account's rounding depends on where time is cut into tiles and pieces, and on nothing else of its
/// batch. So these rows keep the shape of the batch that they would have been in.
Plan plan_slice(const Job& job, Range rows, const TileShape& batch);

}  // namespace headroom::backtest

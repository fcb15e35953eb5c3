// Replays rows of a sweep on the reference.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backtest/analysis/ranking.hpp"
#include "backtest/job.hpp"
#include "headroom/sweep.hpp"
#include "runtime/execution.hpp"

namespace headroom::backtest {

inline constexpr double kMetricBound = 1e-8;

/// The largest difference between two rows, over max(1, |reference|). It is infinite where the trade counts
/// differ, or only one of the two is undefined. A difference of `rounding` more still comes to kMetricBound.
double metrics_error(const Metrics& found, const Metrics& reference, const Metrics& rounding = {});

/// Returns, in ascending order, the first and the last row and one row from each equal part of the grid.
std::vector<std::size_t> sample_rows(std::size_t row_count);

SweepCheck check_rows(const Job& job, std::span<const Row> rows, const Drift& gate,
                      const Execution& execution);

}  // namespace headroom::backtest

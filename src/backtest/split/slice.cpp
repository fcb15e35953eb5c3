#include "backtest/split/slice.hpp"

#include <limits>

#include "backtest/planning/planner.hpp"

namespace headroom::backtest {

Plan plan_slice(const Job& job, Range rows, const TileShape& batch) {
  return plan_batch(job, rows.first,
                    {.batch_combinations = rows.size(),
                     .batch_bytes = std::numeric_limits<std::size_t>::max(),
                     .tile_bytes = 0,
                     .least_runs = batch.runs,
                     .walk_tasks = batch.pieces * static_cast<int>(rows.size()),
                     .stop_tasks = batch.pieces * static_cast<int>(rows.size())});
}

}  // namespace headroom::backtest

#pragma once

#include <cmath>

#include "backtest/driver.hpp"
#include "backtest/job.hpp"
#include "runtime/cost/cost_model.hpp"

namespace headroom::backtest {

/// Along a single parameter, a CPU thread takes this many combinations at once.
inline constexpr double kRowsOfATask = 8;

/// The sweep as the cost model counts it.
inline Work work_of(const Job& job) {
  SweepSize size{.bars = static_cast<double>(job.prices().close.size()),
                 .combinations = static_cast<double>(job.grid().size())};
  for (const Parameter& parameter : job.grid().parameters())
    size.values += static_cast<double>(parameter.values.size());
  if (runs_apart(job.grid(), Device::cpu())) {
    // Along a single parameter each combination brings both sides of its comparison, and threads take whole
    // ones.
    size.values = 2 * size.combinations;
    size.tasks = std::ceil(size.combinations / kRowsOfATask);
  }
  return sweep_work(size);
}

}  // namespace headroom::backtest

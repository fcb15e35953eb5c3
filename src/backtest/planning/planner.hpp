// Turns the rules and a part of the grid into work for the kernels.
#pragma once

#include <cstddef>

#include "backtest/job.hpp"
#include "backtest/kernels.hpp"

namespace headroom::backtest {

/// Plans the combinations from `first_row` on: as many as suit the capacity, and at least one.
Plan plan_batch(const Job& job, std::size_t first_row, const Capacity& capacity);

}  // namespace headroom::backtest

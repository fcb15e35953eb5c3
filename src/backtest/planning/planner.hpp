// Turns the rules and a part of the grid into work for the kernels.
#pragma once

#include <cstddef>
#include <span>

#include "backtest/job.hpp"
#include "backtest/kernels.hpp"

namespace headroom::backtest {

/// The rows of the batch that starts there, unless memory ends it earlier.
std::size_t most_rows(const Job& job, std::size_t first_row, const Capacity& capacity);

/// Plans the combinations from `first_row` on: as many as suit the capacity, and at least one.
Plan plan_batch(const Job& job, std::size_t first_row, const Capacity& capacity);

/// Plans just these rows, however much memory they take.
Plan plan_rows(const Job& job, std::span<const std::size_t> rows, const Capacity& capacity);

}  // namespace headroom::backtest

// The sweep as one would first write it: each combination on its own, every window summed afresh, every
// bar walked. It is the reference of the tests and the baseline of the benchmarks.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backtest/reference/trades.hpp"
#include "headroom/sweep.hpp"
#include "runtime/execution.hpp"

namespace headroom::backtest {

/// Each thread holds a whole ledger, so very long series get fewer.
int reference_threads(const Job& job, const Execution& execution);

Ledger naive_ledger(const Job& job, std::size_t row);

/// The given rows, on the execution's threads.
std::vector<Metrics> naive_rows(const Job& job, std::span<const std::size_t> rows,
                                const Execution& execution);

/// Every row, on the CPU, with the options' threads.
std::vector<Metrics> naive_sweep(const PricesView& prices, const Strategy& strategy,
                                 const std::vector<Parameter>& parameters, const SweepOptions& options = {});

std::vector<std::size_t> every_row(const Job& job);

}  // namespace headroom::backtest

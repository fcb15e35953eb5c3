// The fast paths of a basket.
#pragma once

#include <span>

#include "backtest/basket/basket.hpp"
#include "backtest/basket/curve.hpp"
#include "backtest/kernels.hpp"
#include "backtest/split/slice.hpp"
#include "runtime/execution.hpp"

namespace headroom::backtest {

/// For one symbol, on one thread.
Kernels make_member_kernels(const Job& symbol, const Execution& execution, const Pool* pool);

void run_pools(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows,
               const DayRecords& records = {});

void run_rotations(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows,
                   const DayRecords& records = {});

/// For any job, of one symbol too.
void run_for_returns(const Job& job, const Execution& execution, const DayRecords& records);

}  // namespace headroom::backtest

// Bailey and López de Prado's probability of backtest overfitting, by combinatorially symmetric
// cross-validation.
#pragma once

#include "backtest/job.hpp"
#include "runtime/execution.hpp"

namespace headroom::backtest {

/// Throws InputError if there are too few rows or days for it.
void require_splittable(const Job& job);

/// It sweeps the grid again, for its daily returns.
double overfitting_probability(const Job& job, const SweepOptions& options, const Progress& progress);

}  // namespace headroom::backtest

// The permutation test: the whole search again, on histories whose order means nothing.
#pragma once

#include "backtest/job.hpp"

namespace headroom::backtest {

/// Throws InputError if a rule holds one of the user's columns against the prices. Such a column is usually
/// made from them, and a shuffle cannot make it anew.
void require_shufflable(const Job& job);

/// Fills in the shuffled bests and the p-value, given `luck.best`.
void test_by_permutations(const Job& job, const SweepOptions& options, const Progress& progress, Luck& luck);

}  // namespace headroom::backtest

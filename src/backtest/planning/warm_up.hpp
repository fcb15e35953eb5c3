// How many bars the rules' windows take to fill.
#pragma once

#include <vector>

#include "backtest/job.hpp"

namespace headroom::backtest {

/// The first bar on which every value in the rules is defined, or kNever: for one combination, and for all.
int first_defined_bar(const Job& job, const std::vector<double>& values);
int first_defined_bar(const Job& job);

}  // namespace headroom::backtest

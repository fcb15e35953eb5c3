#pragma once

#include "backtest/job.hpp"
#include "runtime/execution.hpp"

namespace headroom::backtest {

/// The whole of `sweep`, once the job is made and its device chosen.
SweepResult sweep_on(Execution execution, const Job& job, const SweepOptions& options,
                     double preparing_seconds);

}  // namespace headroom::backtest

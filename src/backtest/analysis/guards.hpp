// The benchmarks for a sweep's winner: buy and hold, and the deflated Sharpe ratio.
#pragma once

#include <span>

#include "backtest/job.hpp"

namespace headroom::backtest {

/// The annualised Sharpe ratios of a sweep.
struct Trials {
  double count = 0;
  double rated = 0;  ///< How many have a defined ratio.
  double sum = 0;
  double squares = 0;

  void add(double sharpe);
  [[nodiscard]] double deviation() const;
};

/// docs/sweep.md has the formula. `deviation` is that of the trials' ratios, per period of the
/// returns. NaN where the returns have no Sharpe ratio.
double deflated_sharpe(std::span<const double> returns, double trials, double deviation);

Guards guards_for(const Job& job, std::size_t winner, const Trials& trials, int threads);

}  // namespace headroom::backtest

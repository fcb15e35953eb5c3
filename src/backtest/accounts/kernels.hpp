// Trades on the bit planes of the rules, a tile at a time and in the order of time.
#pragma once

#include <memory>
#include <span>

#include "backtest/accounts/merit.hpp"
#include "backtest/accounts/stretch.hpp"
#include "headroom/sweep.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::backtest {

/// What follows the signals through the tiles of a batch.
class SignalConsumer {
 public:
  virtual ~SignalConsumer() = default;

  /// The plan must live until the batch is finished.
  virtual void begin(const AccountPlan& plan) = 0;
  virtual void walk(const Tile& tile, const Word* planes, const double* series) = 0;
  /// Returns once every walk so far is done.
  virtual void wait() {}
};

/// Opens an account for each combination. Either way of finishing waits.
class AccountKernels : public SignalConsumer {
 public:
  /// Writes one row for each combination of the plan.
  virtual void finish(std::span<Metrics> rows) = 0;
  /// The least cost of any row, or NaN if none has one. The rows stay on the device.
  virtual double finish_with_least_cost(const Merit& merit) = 0;
};

/// What a combination's accounts on several symbols add up to.
struct PoolTotals {
  TradeTotals trades;
  double open_profit = 0;
  double exposed_bars = 0;  ///< Those of all symbols can outgrow the count in `trades`.
};

/// Where the accounts of one symbol add their results to those of a basket's other symbols. It points into
/// the memory of the device that walks.
struct Pool {
  PoolTotals* totals = nullptr;  ///< For each combination. Null where there is no pool.
  double* returns = nullptr;     ///< For each combination and day of the basket.
  std::size_t row_stride = 0;
  std::size_t day_stride = 0;
  const int* days = nullptr;  ///< The basket's day for each of the symbol's own.
};

/// The pool is read anew for each plan. With one, `finish` takes no rows.
std::unique_ptr<AccountKernels> make_cpu_accounts(const Market& market, int threads, const Pool* pool);

/// Only the CUDA module has it. The prices must be in GPU memory.
std::unique_ptr<AccountKernels> make_gpu_accounts(const Market& market, const GpuQueue& queue,
                                                  const Pool* pool);

}  // namespace headroom::backtest

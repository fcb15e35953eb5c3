// What a device does for a sweep. For each tile of time the signal kernels turn prices into the rules' bit
// planes, and the account kernels trade on those. Calls may return early, and take effect in order.
#pragma once

#include "backtest/accounts/kernels.hpp"
#include "backtest/signals/kernels.hpp"

namespace headroom::backtest {

/// The work for a batch: some consecutive combinations of the grid.
struct Plan {
  SignalPlan signals;
  AccountPlan accounts;

  [[nodiscard]] std::size_t rows() const { return accounts.combinations.size(); }
};

/// The sizes of batches and tiles that suit a device.
struct Capacity {
  std::size_t batch_combinations = 0;  ///< The most in one plan.
  std::size_t batch_bytes = 0;         ///< A plan ends where its shortest tile would need more.
  std::size_t tile_bytes = 0;          ///< Tiles grow up to this.
  int least_runs = kRunAlignment;      ///< The shortest tile, unless the prices are shorter.
  int run_multiple = kRunAlignment;
  bool plans_ahead = false;   ///< Whether the host is free to plan the next batch meanwhile.
  int walk_tasks = 1;         ///< With fewer combinations than this, tiles are cut into pieces of time.
  int stop_tasks = 1;         ///< The same with stops, where cutting doubles the work.
  bool records_days = false;  ///< Whether the accounts give their daily returns, which takes a stake.
};

struct Kernels {
  Capacity capacity;
  std::shared_ptr<const void> prices;  ///< Owns a GPU's copy of the prices, which both halves read.
  std::unique_ptr<SignalKernels> signals;
  std::unique_ptr<AccountKernels> accounts;
};

class GpuKernelSource {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "sweep";

  virtual ~GpuKernelSource() = default;

  /// Uploads the prices.
  [[nodiscard]] virtual Kernels make(Market market, std::vector<Axis> axes, const GpuQueue& queue,
                                     const Pool* pool) const = 0;
};

}  // namespace headroom::backtest

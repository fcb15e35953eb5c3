// What a device does for a sweep. cpu/ and cuda/ implement it; the driver calls it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "backtest/accounts/positions.hpp"
#include "backtest/plan.hpp"
#include "backtest/tile.hpp"
#include "headroom/sweep.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::backtest {

/// The size of work that suits a device.
struct Capacity {
  std::size_t batch_combinations = 0;  ///< Most in one plan.
  std::size_t batch_bytes = 0;         ///< A plan ends where its shortest tile would need more.
  std::size_t tile_bytes = 0;          ///< Tiles grow up to this.
  int least_runs = kRunAlignment;      ///< Of a tile, where the series is that long.
  int run_multiple = kRunAlignment;
  bool plans_ahead = false;  ///< Whether the host is free to plan the next batch meanwhile.
  int walk_tasks = 1;        ///< Fewer combinations than this have their tiles split in time.
};

/// Made for one market. Calls may return before their work is done, and take effect in order.
class Kernels {
 public:
  virtual ~Kernels() = default;

  [[nodiscard]] virtual Capacity capacity() const = 0;

  /// Opens an account for each combination. The plan must live until `finish`.
  virtual void begin(const Plan& plan) = 0;

  // The steps of a tile. Tiles come in the order of time, each of candles before the bars that read it.
  virtual void compute_series(int axis, const Tile& tile) = 0;
  virtual void compare(const Tile& tile) = 0;
  virtual void run_logic(const Tile& tile) = 0;
  virtual void walk(const Tile& tile) = 0;

  virtual void wait() = 0;

  /// Writes one row for each combination of the plan, and waits.
  virtual void finish(std::span<Metrics> rows) = 0;
};

class HostKernels : public Kernels {
 public:
  /// Of the current tile, once its logic has run.
  [[nodiscard]] virtual SignalReader signals_of(int combination) const = 0;
};

std::unique_ptr<HostKernels> make_cpu_kernels(const Market& market, const std::vector<Axis>& axes,
                                              int threads);

class GpuKernelSource {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "sweep";

  virtual ~GpuKernelSource() = default;

  /// Uploads the prices.
  [[nodiscard]] virtual std::unique_ptr<Kernels> make(const Market& market, const std::vector<Axis>& axes,
                                                      const GpuQueue& queue) const = 0;
};

}  // namespace headroom::backtest

// Turns prices into the bit planes of the rules, a tile at a time and in the order of time.
#pragma once

#include <memory>

#include "backtest/signals/plan.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::backtest {

class SignalKernels {
 public:
  virtual ~SignalKernels() = default;

  /// Starts a batch. The plan must outlive its last tile.
  virtual void begin(const SignalPlan& plan) = 0;
  /// A tile of candles must be computed before the tile of bars that reads it.
  virtual void compute_series(int axis, const Tile& tile) = 0;
  /// Compares the series and runs the logic. The planes are on the device, and last until the next tile.
  virtual const Word* evaluate_rules(const Tile& tile) = 0;
  /// The series of the bars in the current tile, on the device.
  [[nodiscard]] virtual const double* series() const = 0;
};

std::unique_ptr<SignalKernels> make_cpu_signals(const std::vector<Axis>& axes, int threads);
/// Only the CUDA module has it. The prices must be in GPU memory.
std::unique_ptr<SignalKernels> make_gpu_signals(const std::vector<Axis>& axes, const GpuQueue& queue);

}  // namespace headroom::backtest

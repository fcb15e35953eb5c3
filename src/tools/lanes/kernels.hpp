// The kernels and the clock of the lane study.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/gpu_runtime.hpp"

namespace headroom::tools {

/// Times work on the GPU's own clock.
class GpuTimer {
 public:
  virtual ~GpuTimer() = default;
  /// Waits for the work, and returns the time from when the queue reached it, with any wait for SMs.
  virtual double seconds(const std::function<void()>& launch) = 0;
};

class LaneKernels {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "lane study";

  virtual ~LaneKernels() = default;

  /// Fills every thread slot of the whole GPU, `waves` times over, with blocks that compute for a fixed time.
  virtual void launch_saturating(const GpuQueue& queue, int waves, double block_seconds) const = 0;
  /// A few blocks of a microsecond or so.
  virtual void launch_small(const GpuQueue& queue) const = 0;
  /// The hardware's numbers for the SMs that the queue's blocks land on, ascending.
  [[nodiscard]] virtual std::vector<int> sm_ids(const GpuQueue& queue) const = 0;
  [[nodiscard]] virtual std::unique_ptr<GpuTimer> make_timer(const GpuQueue& queue) const = 0;
};

}  // namespace headroom::tools

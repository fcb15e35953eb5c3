#pragma once

#include <cstddef>

#include "runtime/modules.hpp"

namespace headroom {

/// Measures what the library takes from a GPU's memory.
class GpuMemoryGauge {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "memory gauge";

  virtual ~GpuMemoryGauge() = default;

  /// Forgets the peak, and returns the bytes in use.
  [[nodiscard]] virtual std::size_t restart(int device) const = 0;
  [[nodiscard]] virtual std::size_t peak_bytes(int device) const = 0;
};

/// The most that `work` holds at one time, beyond what was held before it.
std::size_t peak_gpu_bytes_of(int device, const auto& work) {
  const auto& gauge = from_module<GpuMemoryGauge>();
  const std::size_t before = gauge.restart(device);
  work();
  const std::size_t peak = gauge.peak_bytes(device);
  return peak > before ? peak - before : 0;
}

}  // namespace headroom

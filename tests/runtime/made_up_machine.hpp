// Cards as their drivers describe them, and a machine around one.
#pragma once

#include <limits>

#include "headroom/error.hpp"
#include "runtime/cost/device_choice.hpp"

namespace headroom {

inline const GpuInfo kH100{.name = "H100",
                           .compute_capability = 90,
                           .sm_count = 132,
                           .memory_bytes = 80'000'000'000,
                           .fp64_ratio = 2,
                           .memory_bus_bits = 5120,
                           .memory_clock_hz = 2619e6};
inline const GpuInfo kB300{.name = "B300",
                           .compute_capability = 103,
                           .sm_count = 148,
                           .memory_bytes = 288'000'000'000,
                           .fp64_ratio = 64,
                           .memory_bus_bits = 7680,
                           .memory_clock_hz = 3996e6};
inline const GpuInfo kRtx3060{.name = "RTX 3060",
                              .compute_capability = 86,
                              .sm_count = 28,
                              .memory_bytes = 12'000'000'000,
                              .fp64_ratio = 64,
                              .memory_bus_bits = 192,
                              .memory_clock_hz = 7501e6};
inline const GpuInfo kRtx5090{.name = "RTX 5090",
                              .compute_capability = 120,
                              .sm_count = 170,
                              .memory_bytes = 32'000'000'000,
                              .fp64_ratio = 64,
                              .memory_bus_bits = 512,
                              .memory_clock_hz = 14001e6};

struct MadeUpMachine final : Machine {
  const GpuInfo* gpu = &kH100;
  std::size_t free_bytes = std::numeric_limits<std::size_t>::max();
  bool has_pools = true;
  bool has_context = false;
  bool has_cublas = false;
  bool has_real_gpu = false;  ///< Otherwise jobs go to a device that no machine has, and fail there.
  std::optional<Calibration> stored;
  mutable int openings = 0;
  mutable int readings = 0;

  bool has_started(Module module) const override {
    return module == Module::kCuda ? has_context : has_cublas;
  }
  const GpuInfo& open_gpu(Module /*module*/) const override {
    ++openings;
    if (gpu == nullptr) throw MachineError("no GPU is available");
    return *gpu;
  }
  std::size_t available_bytes() const override {
    if (!has_pools) throw MachineError("no memory pools");
    return free_bytes;
  }
  GpuQueue start(Module module, int device, Stream stream) const override {
    return has_real_gpu ? Machine::start(module, device, stream) : GpuQueue{.device = 999, .sm_count = 1};
  }
  std::optional<Calibration> calibration(std::string_view /*engine*/, int /*threads*/) const override {
    ++readings;
    return stored;
  }

  void warm() { has_context = has_cublas = true; }
  bool takes_gpu(const Work& work) const { return choose_device(work, 16, *this).device.is_gpu(); }
};

}  // namespace headroom

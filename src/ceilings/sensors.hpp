// A GPU's settings and state, read through NVML where the driver has it. Nothing is set.
#pragma once

#include <functional>
#include <string>

#include "headroom/probe.hpp"

namespace headroom::ceilings {

/// Null for a function that is not there.
void* find_in_nvml(const char* name);

/// What NVML cannot tell is left as it was.
class Sensors {
 public:
  using Find = std::function<void*(const char* name)>;

  /// Finds the card by address, since NVML's numbers ignore CUDA's order and CUDA_VISIBLE_DEVICES.
  explicit Sensors(const std::string& pci_address, Find find = find_in_nvml);
  Sensors(const Sensors&) = delete;
  Sensors& operator=(const Sensors&) = delete;
  ~Sensors();

  /// The memory clock falls on an idle card, so call it straight after some work.
  void read_settings(GpuProbe& gpu) const;
  /// Call it while the product runs.
  void read_load(ProbeProduct& product) const;

 private:
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const;

  Find find_;
  bool started_;
  void* device_ = nullptr;
};

}  // namespace headroom::ceilings

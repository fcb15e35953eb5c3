#pragma once

#include <vector>

#include "headroom/error.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::test {

/// Leaves less than a megabyte.
inline std::vector<DeviceBuffer<std::byte>> take_all_memory() {
  std::vector<DeviceBuffer<std::byte>> taken;
  for (std::size_t bytes = std::size_t{1} << 34; bytes >= 1 << 20;) {
    try {
      taken.emplace_back(gpu_queue(0), bytes);
    } catch (const MachineError&) {
      bytes /= 4;
    }
  }
  return taken;
}

}  // namespace headroom::test

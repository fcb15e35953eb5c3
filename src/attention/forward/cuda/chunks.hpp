// What the kernels of both passes ask of a job's tensors.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "attention/forward/job.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::attention::gpu {

/// Why a GPU cannot take the job's types and shapes; empty when it can.
std::string obstacle_to(const Job& job);

/// Points the views that do not lie in whole chunks at padded copies.
class ChunkedTensors {
 public:
  explicit ChunkedTensors(const GpuQueue& queue) : queue_(queue) {}

  template <class Void>
  void read(HeadsView<Void>& view) {
    if (!lies_in_chunks(view)) view = copy_of(view);
  }

  void write(HeadsView<void>& view);
  /// Copies what was written to where it belongs.
  void deliver() const;

 private:
  static bool lies_in_chunks(const Heads& view);
  HeadsView<void> allocate_like(Heads view);
  HeadsView<void> copy_of(const Heads& view);

  const GpuQueue& queue_;
  std::vector<DeviceBuffer<std::uint16_t>> copies_;
  std::vector<std::pair<Heads, HeadsView<void>>> outputs_;
};

}  // namespace headroom::attention::gpu

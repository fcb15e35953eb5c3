// What host code may ask of a GPU, without CUDA's headers.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "headroom/device.hpp"
#include "runtime/modules.hpp"

namespace headroom {

constexpr int kFirstFp8Capability = 89;

struct GpuInfo {
  std::string name;
  int compute_capability = 0;  ///< 90 for 9.0.
  int sm_count = 0;
  std::size_t memory_bytes = 0;
  std::size_t shared_bytes_per_block = 0;  ///< The most that a kernel can opt in to.
  int fp64_ratio = 0;                      ///< How many times faster FP32 is than FP64.
  int memory_bus_bits = 0;
  double memory_clock_hz = 0;

  /// This is false for a B300, though that is made for data centres.
  [[nodiscard]] bool has_fast_fp64() const { return fp64_ratio > 0 && fp64_ratio <= 4; }
  /// Such chips have stacked memory, whose bus is wider than any GDDR's.
  [[nodiscard]] bool is_data_centre_chip() const { return memory_bus_bits > 512 || has_fast_fp64(); }
};

/// Where GPU work goes. Grids are sized from `sm_count`, which may be only a part of the device.
struct GpuQueue {
  int device = 0;
  Stream stream = nullptr;
  int sm_count = 0;
};

/// Every call is ordered on the queue's stream, and only `synchronize` waits for it.
class GpuRuntime {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "runtime";

  virtual ~GpuRuntime() = default;

  /// Throws MachineError, with the driver's reason, when there are none.
  [[nodiscard]] virtual const std::vector<GpuInfo>& devices() const = 0;
  /// The bytes that are free on the device, or that our pool holds for reuse.
  [[nodiscard]] virtual std::size_t available_bytes(int device) const = 0;
  /// Null when it does not fit.
  [[nodiscard]] virtual void* allocate(const GpuQueue& queue, std::size_t bytes) const = 0;
  virtual void release(const GpuQueue& queue, void* memory) const noexcept = 0;
  virtual void release_unused() const = 0;
  virtual void fill(const GpuQueue& queue, void* memory, int byte, std::size_t bytes) const = 0;
  /// Copies in any direction. A copy from or to pageable memory may wait for the queue.
  virtual void copy(const GpuQueue& queue, void* to, const void* from, std::size_t bytes) const = 0;
  virtual void synchronize(const GpuQueue& queue) const = 0;

  /// Stands for another stream on each thread. All of them take turns with the null stream.
  [[nodiscard]] virtual Stream thread_stream() const = 0;
};

inline const GpuRuntime& gpu_runtime() { return from_module<GpuRuntime>(); }

/// Throws MachineError, with the reason, when Headroom cannot use that GPU.
const GpuInfo& gpu_info(int device);

/// Whether the card could run the Hopper kernels; each of them knows whether this build has its code.
/// HEADROOM_PORTABLE_KERNELS=1 turns them off, so that a Hopper can test the path of other cards.
bool allows_hopper_kernels(int device);

/// A queue on the stream's lane, or on the whole GPU if it has none.
GpuQueue gpu_queue(int device, Stream stream = nullptr);

}  // namespace headroom

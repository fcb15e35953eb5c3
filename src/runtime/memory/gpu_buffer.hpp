#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/gpu_runtime.hpp"

namespace headroom {

/// Throws MachineError, with the bytes needed and available, unless `bytes` more fit on the GPU.
void require_gpu_memory(int device, double bytes, std::string_view purpose);

/// Throws MachineError when it does not fit.
void* allocate_on_gpu(const GpuQueue& queue, std::size_t bytes);

/// Uninitialised GPU memory, taken and returned in stream order: it may be dropped while kernels on its
/// queue still use it.
template <class T>
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(const GpuQueue& queue, std::size_t size)
      : memory_(static_cast<T*>(allocate_on_gpu(queue, size * sizeof(T))), Release{queue}), size_(size) {}
  /// A copy of host values.
  DeviceBuffer(const GpuQueue& queue, std::span<const T> values) : DeviceBuffer(queue, values.size()) {
    upload(values);
  }

  [[nodiscard]] T* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

  void fill_bytes(int byte) const { gpu_runtime().fill(queue(), data(), byte, size_ * sizeof(T)); }

  void upload(std::span<const T> values) const {
    gpu_runtime().copy(queue(), data(), values.data(), values.size_bytes());
  }

  /// Waits for the queue.
  void download(std::span<T> values) const {
    gpu_runtime().copy(queue(), values.data(), data(), values.size_bytes());
    gpu_runtime().synchronize(queue());
  }

  [[nodiscard]] std::vector<T> download() const {
    std::vector<T> values(size_);
    download(values);
    return values;
  }

 private:
  struct Release {
    GpuQueue queue;
    void operator()(T* memory) const noexcept { gpu_runtime().release(queue, memory); }
  };

  [[nodiscard]] const GpuQueue& queue() const { return memory_.get_deleter().queue; }

  std::unique_ptr<T, Release> memory_;
  std::size_t size_ = 0;
};

}  // namespace headroom

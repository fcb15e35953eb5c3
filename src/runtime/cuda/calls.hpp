// Error checks, device selection and handle ownership for code that calls CUDA.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <string>
#include <type_traits>

#include "headroom/error.hpp"
#include "runtime/cuda/driver_entry.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::cuda {

inline void check(cudaError_t status, const char* operation) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, so that the next launch is not blamed for it.
  throw MachineError(std::string(operation) + " failed on the GPU: " + cudaGetErrorString(status));
}

inline void check_launch(const char* kernel) { check(cudaGetLastError(), kernel); }

/// The attributes of the code that the driver loaded for the current device.
inline cudaFuncAttributes attributes_of(auto* kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
  return attributes;
}

/// The limit belongs to the current context, so it is raised before every launch and not remembered.
inline void allow_shared_bytes(const void* kernel, int bytes) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "reserving shared memory");
}

inline cudaStream_t stream_of(const GpuQueue& queue) { return static_cast<cudaStream_t>(queue.stream); }

/// Makes a device current for a scope. Every entry into a module opens one.
class DeviceScope {
 public:
  explicit DeviceScope(int device) {
    int previous = 0;
    check(cudaGetDevice(&previous), "reading the current device");
    if (device == 0 && previous == 0) return;
    static auto* const get_context = find_in_driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent", kAnyDriver);
    static auto* const set_context = find_in_driver<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent", kAnyDriver);
    if (get_context == nullptr || set_context == nullptr || get_context(&previous_context_) != CUDA_SUCCESS)
      throw MachineError("reading the current context failed in the driver");
    if (previous == device && previous_context_ != nullptr) return;
    check(cudaSetDevice(device), "selecting a device");
    restore_ = set_context;
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  // cudaSetDevice is avoided here, since it would start a context on GPU 0 for a thread that had none.
  ~DeviceScope() {
    if (restore_ != nullptr) restore_(previous_context_);
  }

 private:
  static constexpr int kAnyDriver = 12000;

  decltype(&cuCtxSetCurrent) restore_ = nullptr;
  CUcontext previous_context_ = nullptr;
};

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const noexcept { Destroy(handle); }
};

/// Owns a CUDA handle: Owned<cudaEvent_t, cudaEventDestroy>.
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

inline Event make_event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return Event(event);
}

}  // namespace headroom::cuda

#include <cstdint>
#include <map>
#include <mutex>

#include "base/forks.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/cuda/staged_copy.hpp"
#include "runtime/lanes/lane_driver.hpp"
#include "runtime/memory/gpu_memory_gauge.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::cuda {
namespace {

// Memory up to this share of the device is kept between calls, since mapping it again takes milliseconds.
constexpr std::size_t kKeptMemoryDivisor = 8;

// 0 where the driver does not tell.
int attribute_of(int device, cudaDeviceAttr attribute) {
  int value = 0;
  if (cudaDeviceGetAttribute(&value, attribute, device) == cudaSuccess) return value;
  cudaGetLastError();
  return 0;
}

GpuInfo describe(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "reading a device's properties");
  return {.name = properties.name,
          .compute_capability = 10 * properties.major + properties.minor,
          .sm_count = properties.multiProcessorCount,
          .memory_bytes = properties.totalGlobalMem,
          .shared_bytes_per_block = properties.sharedMemPerBlockOptin,
          .fp64_ratio = attribute_of(device, cudaDevAttrSingleToDoublePrecisionPerfRatio),
          .memory_bus_bits = properties.memoryBusWidth,
          .memory_clock_hz = 1e3 * attribute_of(device, cudaDevAttrMemoryClockRate)};
}

std::vector<GpuInfo> list_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw MachineError("the NVIDIA driver is missing, or too old for CUDA " +
                       std::to_string(CUDART_VERSION / 1000));
  }
  if (status != cudaSuccess) throw MachineError(cudaGetErrorString(status));
  std::vector<GpuInfo> gpus;
  gpus.reserve(count);
  for (int device = 0; device < count; ++device) gpus.push_back(describe(device));
  return gpus;
}

/// The first allocation may be made while a stream is captured, which forbids other calls unless they are
/// excused.
class RelaxedCapture {
 public:
  RelaxedCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "leaving a capture"); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

cudaMemPool_t make_pool(int device, std::uint64_t kept_bytes) {
  const RelaxedCapture relaxed;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes), "sizing a memory pool");
  // Otherwise an allocation could make its stream wait for another stream's long job.
  int allowed = 0;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &allowed),
        "setting up a pool");
  return pool;
}

struct Pools {
  ProcessMutex mutex;
  std::map<int, cudaMemPool_t> by_device;
};

// Never destroyed: buffers in the caller's static objects may outlive it.
Pools& pools() {
  static auto* const kept = new Pools();
  return *kept;
}

// A pool of our own, so that its settings do not reach the program's other allocations.
cudaMemPool_t pool(int device) {
  const std::scoped_lock lock(pools().mutex);
  cudaMemPool_t& found = pools().by_device[device];
  if (found == nullptr) found = make_pool(device, gpu_info(device).memory_bytes / kKeptMemoryDivisor);
  return found;
}

std::uint64_t pool_bytes(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
  std::uint64_t bytes = 0;
  check(cudaMemPoolGetAttribute(pool, attribute, &bytes), "reading a memory pool");
  return bytes;
}

class Runtime final : public GpuRuntime {
 public:
  const std::vector<GpuInfo>& devices() const override {
    static const std::vector<GpuInfo> gpus = list_devices();
    return gpus;
  }

  std::size_t available_bytes(int device) const override {
    const DeviceScope scope(device);
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &total_bytes), "reading free memory");
    return free_bytes + pool_bytes(pool(device), cudaMemPoolAttrReservedMemCurrent) -
           pool_bytes(pool(device), cudaMemPoolAttrUsedMemCurrent);
  }

  void* allocate(const GpuQueue& queue, std::size_t bytes) const override {
    const DeviceScope scope(queue.device);
    void* memory = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool(queue.device), stream_of(queue));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status, "allocating memory");
    return memory;
  }

  void release(const GpuQueue& queue, void* memory) const noexcept override {
    try {
      const DeviceScope scope(queue.device);
      check(cudaFreeAsync(memory, stream_of(queue)), "freeing memory");
    } catch (const MachineError&) {
      // The process is ending or the context is lost; either way the driver takes the memory back.
      return;
    }
  }

  void release_unused() const override {
    const std::scoped_lock lock(pools().mutex);
    for (const auto& [device, device_pool] : pools().by_device) {
      const DeviceScope scope(device);
      check(cudaDeviceSynchronize(), "waiting for the device");
      check(cudaMemPoolTrimTo(device_pool, 0), "trimming a memory pool");
    }
  }

  void fill(const GpuQueue& queue, void* memory, int byte, std::size_t bytes) const override {
    if (bytes == 0) return;
    const DeviceScope scope(queue.device);
    check(cudaMemsetAsync(memory, byte, bytes, stream_of(queue)), "filling memory");
  }

  void copy(const GpuQueue& queue, void* to, const void* from, std::size_t bytes) const override {
    if (bytes == 0) return;
    const NvtxRange nvtx("copy");
    const DeviceScope scope(queue.device);
    if (copy_in_stages(queue, to, from, bytes)) return;
    // A copy to pageable memory waits for its stream inside the driver, where it can hold up another lane's
    // calls. Waiting here first holds up nobody.
    if (sms_behind(queue.stream) && memory_type(to) == cudaMemoryTypeUnregistered) synchronize(queue);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(queue)), "copying memory");
  }

  [[nodiscard]] Stream thread_stream() const override { return cudaStreamPerThread; }

  void synchronize(const GpuQueue& queue) const override {
    const DeviceScope scope(queue.device);
    check(cudaStreamSynchronize(stream_of(queue)), "a kernel");
  }
};

class Gauge final : public GpuMemoryGauge {
 public:
  [[nodiscard]] std::size_t restart(int device) const override {
    const DeviceScope scope(device);
    check(cudaDeviceSynchronize(), "waiting for the device");
    std::uint64_t zero = 0;
    check(cudaMemPoolSetAttribute(pool(device), cudaMemPoolAttrUsedMemHigh, &zero),
          "resetting a memory pool");
    return pool_bytes(pool(device), cudaMemPoolAttrUsedMemCurrent);
  }

  [[nodiscard]] std::size_t peak_bytes(int device) const override {
    return pool_bytes(pool(device), cudaMemPoolAttrUsedMemHigh);
  }
};

const Export<GpuRuntime, Runtime> kRuntime;
const Export<GpuMemoryGauge, Gauge> kGauge;

}  // namespace
}  // namespace headroom::cuda

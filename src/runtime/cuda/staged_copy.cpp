#include "runtime/cuda/staged_copy.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "runtime/cuda/calls.hpp"
#include "runtime/memory/staging.hpp"

namespace headroom::cuda {
namespace {

bool is_complete(const Event& event) {
  const cudaError_t status = event ? cudaEventQuery(event.get()) : cudaSuccess;
  if (status == cudaErrorNotReady) {
    cudaGetLastError();
    return false;
  }
  check(status, "copying memory");
  return true;
}

struct Stages {
  std::mutex in_use;
  StagingRing ring;  ///< Its memory is pinned, or null if there is none to be had.
  std::array<Event, StagingRing::kSlots> transferred;
  GpuQueue user;  ///< The queue that all pending transfers are on.

  /// Hands the buffers to a queue. It refuses while another's upload is pending, maybe behind a long kernel.
  [[nodiscard]] bool pass_to(const GpuQueue& queue) {
    if (queue.device == user.device && queue.stream == user.stream) return true;
    if (!std::ranges::all_of(transferred, is_complete)) return false;
    transferred = {};  // An event belongs to one device.
    user = queue;
    return true;
  }

  void send(std::size_t slot, void* to, const void* from, std::size_t bytes) {
    Event& event = transferred.at(slot);
    if (!event) event = make_event();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(user)), "copying memory");
    check(cudaEventRecord(event.get(), stream_of(user)), "copying memory");
  }

  void copy(bool is_upload, std::byte* to, const std::byte* from, std::size_t bytes) {
    const Link link{.start =
                        [&](std::size_t slot, std::size_t offset, std::size_t size) {
                          is_upload ? send(slot, to + offset, ring.slot(slot), size)
                                    : send(slot, ring.slot(slot), from + offset, size);
                        },
                    .is_idle = [&](std::size_t slot) { return is_complete(transferred.at(slot)); }};
    is_upload ? staged_upload(ring, link, from, bytes) : staged_download(ring, link, to, bytes);
  }
};

// Kept for good, since freeing pinned memory waits for the whole device.
Stages& stages() {
  static Stages* const kept = [] {
    auto* made = new Stages();
    if (cudaHostAlloc(&made->ring.memory, made->ring.bytes(), cudaHostAllocPortable) != cudaSuccess)
      cudaGetLastError();
    return made;
  }();
  return *kept;
}

bool is_capturing(const GpuQueue& queue) {
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(stream_of(queue), &capture), "asking about a stream");
  return capture != cudaStreamCaptureStatusNone;
}

}  // namespace

cudaMemoryType memory_type(const void* memory) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, memory), "locating memory");
  return attributes.type;
}

bool copy_in_stages(const GpuQueue& queue, void* to, const void* from, std::size_t bytes) {
  if (bytes < kSmallestStagedCopy) return false;
  const std::pair ends{memory_type(from), memory_type(to)};
  const bool is_upload = ends == std::pair{cudaMemoryTypeUnregistered, cudaMemoryTypeDevice};
  if (!is_upload && ends != std::pair{cudaMemoryTypeDevice, cudaMemoryTypeUnregistered}) return false;
  // A graph would replay whatever the stages hold by then, and a captured event cannot be waited for.
  if (is_capturing(queue)) return false;
  // A download waits for its kernels anyway, and need not hold the stages meanwhile.
  if (!is_upload) check(cudaStreamSynchronize(stream_of(queue)), "a kernel");
  Stages& shared = stages();
  const std::unique_lock lock(shared.in_use, std::try_to_lock);
  if (!lock || shared.ring.memory == nullptr || !shared.pass_to(queue)) return false;
  shared.copy(is_upload, static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
  return true;
}

}  // namespace headroom::cuda

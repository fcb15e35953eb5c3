#include "tools/lanes/kernels.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/random.hpp"
#include "base/stopwatch.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::tools {
namespace {

// This divides every GPU's threads per SM, so that the bulk job leaves no thread slot free.
constexpr int kBulkThreads = 512;
constexpr int kSmallBlocks = 8;
constexpr int kSmallThreads = 128;

// Kernels write here with a chance of 2^-64, which keeps their arithmetic from being optimised away.
__device__ std::uint64_t sink;

__device__ std::uint64_t nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void __launch_bounds__(kBulkThreads) compute_for(std::uint64_t duration, int* sm_ids) {
  __shared__ std::uint64_t end;
  if (threadIdx.x == 0) end = nanoseconds() + duration;
  __syncthreads();
  std::uint64_t bits = threadIdx.x;
  do {
    bits = random_bits(bits, 0);
  } while (nanoseconds() < end);
  if (bits == 0) sink = bits;
  if (sm_ids != nullptr && threadIdx.x == 0) asm volatile("mov.u32 %0, %%smid;" : "=r"(sm_ids[blockIdx.x]));
}

__global__ void compute_briefly() {
  if (const std::uint64_t bits = random_bits(blockIdx.x, threadIdx.x); bits == 0) sink = bits;
}

int blocks_per_wave(int device) {
  int blocks = 0;
  cuda::check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, compute_for, kBulkThreads, 0),
              "sizing a kernel");
  return blocks * gpu_info(device).sm_count;
}

void launch(const GpuQueue& queue, int blocks, double seconds, int* sm_ids = nullptr) {
  compute_for<<<blocks, kBulkThreads, 0, cuda::stream_of(queue)>>>(static_cast<std::uint64_t>(seconds * 1e9),
                                                                   sm_ids);
  cuda::check_launch("a kernel of the lane study");
}

// Holds a stream while the host queues the timed work, so that the host's time between its calls is not
// counted as the GPU's. It gives way after a while, in case one of those calls waits for the stream.
void wait_until_queued(void* queued) {
  constexpr double kLongestWait = 1e-3;
  for (const Stopwatch stopwatch;
       !*static_cast<std::atomic<bool>*>(queued) && stopwatch.seconds() < kLongestWait;) {
  }
}

class EventTimer final : public GpuTimer {
 public:
  explicit EventTimer(const GpuQueue& queue) : queue_(queue) {}
  EventTimer(const EventTimer&) = delete;
  EventTimer& operator=(const EventTimer&) = delete;
  ~EventTimer() override { cudaStreamSynchronize(cuda::stream_of(queue_)); }

  double seconds(const std::function<void()>& launch_work) override {
    const cuda::DeviceScope scope(queue_.device);
    queued_ = false;
    cuda::check(cudaLaunchHostFunc(cuda::stream_of(queue_), wait_until_queued, &queued_), "holding a stream");
    cuda::check(cudaEventRecord(start_.get(), cuda::stream_of(queue_)), "starting a timer");
    launch_work();
    cuda::check(cudaEventRecord(stop_.get(), cuda::stream_of(queue_)), "stopping a timer");
    queued_ = true;
    cuda::check(cudaEventSynchronize(stop_.get()), "a timed kernel");
    float milliseconds = 0;
    cuda::check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading a timer");
    return milliseconds / 1e3;
  }

 private:
  GpuQueue queue_;
  std::atomic<bool> queued_ = false;
  cuda::Event start_ = cuda::make_event(cudaEventDefault);
  cuda::Event stop_ = cuda::make_event(cudaEventDefault);
};

class Kernels final : public LaneKernels {
 public:
  void launch_saturating(const GpuQueue& queue, int waves, double block_seconds) const override {
    const cuda::DeviceScope scope(queue.device);
    launch(queue, waves * blocks_per_wave(queue.device), block_seconds);
  }

  void launch_small(const GpuQueue& queue) const override {
    const cuda::DeviceScope scope(queue.device);
    compute_briefly<<<kSmallBlocks, kSmallThreads, 0, cuda::stream_of(queue)>>>();
    cuda::check_launch("a kernel of the lane study");
  }

  [[nodiscard]] std::vector<int> sm_ids(const GpuQueue& queue) const override {
    const cuda::DeviceScope scope(queue.device);
    const int blocks = 2 * blocks_per_wave(queue.device);
    const DeviceBuffer<int> seen(queue, blocks);
    launch(queue, blocks, 20e-6, seen.data());
    std::vector<int> ids = seen.download();
    std::sort(ids.begin(), ids.end());
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    return ids;
  }

  [[nodiscard]] std::unique_ptr<GpuTimer> make_timer(const GpuQueue& queue) const override {
    const cuda::DeviceScope scope(queue.device);
    return std::make_unique<EventTimer>(queue);
  }
};

const cuda::Export<LaneKernels, Kernels> kKernels;

}  // namespace
}  // namespace headroom::tools

// Look-ahead of depth one. Pivoting is bound by latency and needs few SMs. So the next panel is updated
// first, and is factored while the rest of the update runs in a lane that leaves one cluster's SMs free. A
// stream of low priority would not do: once started, the update would hold those SMs until it ends. The panel
// is not confined to them, so its own GEMMs spread over the whole GPU once the lane is done.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <utility>

#include "base/forks.hpp"
#include "headroom/lane.hpp"
#include "linear/dense/cuda/factor/elimination.hpp"

namespace headroom::linear::gpu {

/// Every look-ahead on a device gets the same green context, which two threads may not use at once.
inline RecursiveProcessMutex& look_ahead_mutex(int device) {
  static std::array<RecursiveProcessMutex, 64> mutexes;
  return mutexes.at(device % mutexes.size());
}

template <class T>
class LookAhead {
 public:
  /// Null for a small matrix, inside a caller's lane, and without clusters or green contexts.
  static std::unique_ptr<LookAhead> open(const Gpu& gpu, Factor factor, Index n) {
    const GpuQueue& queue = gpu.queue();
    if (n < variants().smallest_look_ahead_order || !has_strip_kernels(queue.device) ||
        queue.sm_count != gpu_info(queue.device).sm_count) {
      return nullptr;
    }
    std::vector<Lane> lanes;
    try {
      lanes = split_lanes({{.sms = kClusterSms}, {}},
                          {.device = Device::gpu(queue.device), .split = Split::kLargeClusters});
    } catch (const MachineError&) {
      return nullptr;
    }
    return std::make_unique<LookAhead>(gpu, factor, n, lanes.back());
  }

  /// The memory that a look-ahead takes, if it opens.
  static std::size_t bytes(Factor factor, Index n) { return Gemm<T>::bytes(factor, panel_room(n)); }

  LookAhead(const Gpu& gpu, Factor factor, Index n, Lane lane)
      : lock_(look_ahead_mutex(gpu.queue().device)),
        gpu_(gpu),
        lane_(std::move(lane)),
        lane_gpu_(gpu_queue(gpu.queue().device, lane_.stream())),
        panel_gemm_(gpu, factor, panel_room(n)),
        panel_(gpu, panel_gemm_) {}

  /// Does the update, and factors the panel in its first `width` columns.
  void update_and_factor(const Gemm<T>& gemm, const Update<T>& update, Index width, int* origins) {
    gemm.pack(update);
    gemm.subtract_packed(gpu_, update, 0, width);
    order_streams(gpu_, lane_gpu_);
    gemm.subtract_packed(lane_gpu_, update, width, update.c.columns - width);
    panel_.factor_panel(columns_of(update.c, 0, width), origins);
    order_streams(lane_gpu_, gpu_);
  }

 private:
  static constexpr int kClusterSms = 16;

  // A panel's deepest GEMM is that of its left half.
  static GemmRoom panel_room(Index n) {
    const Index half = left_half(panel_width(n));
    return {.l = n * half, .u = half * half};
  }

  void order_streams(const Gpu& earlier, const Gpu& later) const {
    check(cudaEventRecord(event_.get(), earlier.stream()), "ordering the look-ahead");
    check(cudaStreamWaitEvent(later.stream(), event_.get()), "ordering the look-ahead");
  }

  std::unique_lock<RecursiveProcessMutex> lock_;
  const Gpu& gpu_;
  Lane lane_;
  Gpu lane_gpu_;
  Gemm<T> panel_gemm_;
  Elimination<T> panel_;
  cuda::Event event_ = cuda::make_event();
};

}  // namespace headroom::linear::gpu

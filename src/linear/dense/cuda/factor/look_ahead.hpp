// Look-ahead of depth one. A panel is bound by latency and needs few SMs. So the next panel is updated first,
// and is factored while the rest of the update runs in a lane that leaves one cluster's SMs free. A stream of
// low priority would not do: once started, the update would hold those SMs until it ends. The panel is not
// confined to them, so its own GEMMs spread over the whole GPU once the lane is done.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <utility>

#include "base/forks.hpp"
#include "headroom/lane.hpp"
#include "linear/dense/cuda/factor/gemm.hpp"
#include "linear/dense/cuda/factor/strip.hpp"
#include "linear/dense/variants.hpp"

namespace headroom::linear::gpu {

/// Every look-ahead on a device gets the same green context, which two threads may not use at once.
inline RecursiveProcessMutex& look_ahead_mutex(int device) {
  static std::array<RecursiveProcessMutex, 64> mutexes;
  return mutexes.at(device % mutexes.size());
}

/// The two take turns for a small matrix, inside a caller's lane, and without clusters or green contexts.
template <class T>
class LookAhead {
 public:
  /// The rooms are for the GEMMs of an update, and for those that the next panel needs.
  LookAhead(const Gpu& gpu, Factor factor, Index n, GemmRoom update_room, GemmRoom panel_room) : gpu_(gpu) {
    if (n >= variants().smallest_look_ahead_order) open_lane();
    update_gemm_.emplace(update_gpu(), factor, update_room);
    if (is_open()) panel_gemm_.emplace(gpu, factor, panel_room);
  }

  [[nodiscard]] bool is_open() const { return lane_gpu_.has_value(); }
  [[nodiscard]] const Gpu& update_gpu() const { return is_open() ? *lane_gpu_ : gpu_; }
  [[nodiscard]] const Gemm<T>& update_gemm() const { return *update_gemm_; }
  [[nodiscard]] const Gemm<T>& panel_gemm() const { return is_open() ? *panel_gemm_ : *update_gemm_; }

  /// Both follow all earlier work, and precede any later. The first queues its work on `update_gpu`.
  void overlap(const auto& update_rest, const auto& factor_panel) {
    if (is_open()) order_streams(gpu_, *lane_gpu_);
    update_rest();
    factor_panel();
    if (is_open()) order_streams(*lane_gpu_, gpu_);
  }

 private:
  static constexpr int kClusterSms = 16;

  void open_lane() {
    const GpuQueue& queue = gpu_.queue();
    if (!has_strip_kernels(queue.device) || queue.sm_count != gpu_info(queue.device).sm_count) return;
    try {
      lane_ = split_lanes({{.sms = kClusterSms}, {}},
                          {.device = Device::gpu(queue.device), .split = Split::kLargeClusters})
                  .back();
    } catch (const MachineError&) {
      return;
    }
    lock_ = std::unique_lock(look_ahead_mutex(queue.device));
    lane_gpu_.emplace(gpu_queue(queue.device, lane_.stream()));
    event_ = cuda::make_event();
  }

  void order_streams(const Gpu& earlier, const Gpu& later) const {
    check(cudaEventRecord(event_.get(), earlier.stream()), "ordering the look-ahead");
    check(cudaStreamWaitEvent(later.stream(), event_.get()), "ordering the look-ahead");
  }

  std::unique_lock<RecursiveProcessMutex> lock_;
  const Gpu& gpu_;
  Lane lane_;
  std::optional<Gpu> lane_gpu_;  ///< Its end waits for the lane, so an error frees nothing that is in use.
  std::optional<Gemm<T>> update_gemm_;
  std::optional<Gemm<T>> panel_gemm_;
  cuda::Event event_;
};

}  // namespace headroom::linear::gpu

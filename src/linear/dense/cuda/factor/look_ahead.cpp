#include "linear/dense/cuda/factor/look_ahead.hpp"

#include <array>
#include <utility>

#include "linear/dense/cuda/factor/strip.hpp"
#include "linear/dense/variants.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kClusterSms = 16;

// A panel's deepest product is that of its left half.
Products::Room panel_room(Index n) {
  const Index half = left_half(panel_width(n));
  return {.l = n * half, .u = half * half};
}

// Every look-ahead on a device gets the same green context, which two threads may not use at once.
RecursiveProcessMutex& turns_on(int device) {
  static std::array<RecursiveProcessMutex, 64> turns;
  return turns.at(device % turns.size());
}

}  // namespace

std::unique_ptr<LookAhead> LookAhead::open(const Gpu& gpu, Factor factor, Index n) {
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

std::size_t LookAhead::bytes(Factor factor, Index n) { return Products::bytes(factor, panel_room(n)); }

LookAhead::LookAhead(const Gpu& gpu, Factor factor, Index n, Lane lane)
    : turn_(turns_on(gpu.queue().device)),
      gpu_(gpu),
      lane_(std::move(lane)),
      lane_gpu_(gpu_queue(gpu.queue().device, lane_.stream())),
      panel_products_(gpu, factor, panel_room(n)),
      panel_(gpu, panel_products_) {}

void LookAhead::update_and_factor(const Products& products, const Update& update, Index width, int* origins) {
  products.pack(update);
  products.subtract_packed(gpu_, update, 0, width);
  order(gpu_, lane_gpu_);
  products.subtract_packed(lane_gpu_, update, width, update.c.columns - width);
  panel_.factor_panel(columns_of(update.c, 0, width), origins);
  order(lane_gpu_, gpu_);
}

void LookAhead::order(const Gpu& earlier, const Gpu& later) const {
  check(cudaEventRecord(event_.get(), earlier.stream()), "ordering the look-ahead");
  check(cudaStreamWaitEvent(later.stream(), event_.get()), "ordering the look-ahead");
}

}  // namespace headroom::linear::gpu

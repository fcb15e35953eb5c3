// Attention on TMA and wgmma, with the warp specialisation of FlashAttention-3 (Shah et al., 2024). The
// kernel is persistent: one block stays on each SM and draws tiles until none is left. Every output has one
// owner and a fixed order of additions, so results repeat bit for bit whichever SM draws it.
#pragma once

#include <algorithm>

#include "attention/forward/cuda/sm90/consumer.cuh"
#include "attention/forward/cuda/sm90/producer.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::sm90 {

/// A kernel's template arguments must be plain types and numbers, so the shape comes as a type's member.
template <class Element, class Instance>
__global__ void __launch_bounds__(HEADROOM_HAS_WGMMA ? Instance::kShape.threads() : kWarpSize, 1)
    attend_tiles([[maybe_unused]] const __grid_constant__ Task task) {
#if HEADROOM_HAS_WGMMA
  constexpr Shape kShape = Instance::kShape;
  extern __shared__ __align__(1024) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<kShape>*>(memory);
  const int warp = __shfl_sync(kFullMask, warp_id(), 0);
  if (warp < kGroupWarps) {
    give_up_registers<producer_registers(kShape.groups)>();
    if (warp == 1 && lane_id() == 0) shared.init();
    __syncwarp();
    if (warp > 0) shared.plans.await_init();
    if (warp == 0) {
      shared.plans.produce(task.counter, task.launch.tiling.work_items(),
                           [&](int work, auto& plan) { plan_tile(task.launch, work, plan); });
    }
    if (warp == 1) load_queries(task, shared);
    if (warp == 2) load_keys(task, shared);
    if (warp == 3) load_values(task, shared);
  } else {
    take_registers<consumer_registers(kShape.groups)>();
    shared.plans.await_init();
    Consumer<Element, kShape> consumer(task.launch, shared, warp - kGroupWarps);
    shared.plans.for_each([&](const auto& plan) { consumer.take(plan); });
  }
#else
  __trap();
#endif
}

inline void start(const Variant& variant, const Launch& launch, const GpuQueue& queue) {
  Task task = make_task(launch, variant.shape.block_keys, queue);
  void* arguments[] = {&task};
  cuda::check(cudaLaunchKernel(variant.kernel, std::min(launch.tiling.work_items(), queue.sm_count),
                               variant.threads, arguments, variant.shared_bytes, cuda::stream_of(queue)),
              "attention");
}

template <class Element, class Instance>
Variant variant_of() {
  constexpr Shape kShape = Instance::kShape;
  static_assert(sizeof(Shared<kShape>) <= 227 * 1024);
  return {.method = "wgmma",
          .kernel = reinterpret_cast<const void*>(attend_tiles<Element, Instance>),
          .threads = kShape.threads(),
          .shared_bytes = sizeof(Shared<kShape>),
          .shape = {.rows = kShape.rows(),
                    .block_keys = kShape.block_keys,
                    .largest_pack = kGroupRows,
                    .can_span = true},
          .start = start};
}

}  // namespace headroom::attention::sm90

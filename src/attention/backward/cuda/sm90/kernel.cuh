// Either side of the backward pass on TMA and wgmma. Every gradient has one owner and a fixed order of
// additions, so results repeat bit for bit whichever SM draws it.
#pragma once

#include <algorithm>

#include "attention/backward/cuda/sm90/consumer.cuh"
#include "attention/backward/cuda/sm90/producer.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::gpu::backward::hopper {

template <class Element, class Instance>
__global__ void __launch_bounds__(HEADROOM_HAS_WGMMA ? Instance::kShape.threads() : kWarpSize, 1)
    differentiate_tiles([[maybe_unused]] const __grid_constant__ Task task) {
#if HEADROOM_HAS_WGMMA
  constexpr Shape kShape = Instance::kShape;
  extern __shared__ __align__(1024) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<kShape>*>(memory);
  const int warp = __shfl_sync(kFullMask, warp_id(), 0);
  if (warp < kGroupWarps) {
    if constexpr (kShape.consumers() > 1) give_up_registers<sm90::producer_registers(kShape.consumers())>();
    if (warp == 1 && lane_id() == 0) shared.init();
    __syncwarp();
    if (warp > 0) shared.plans.await_init();
    if (warp == 0) {
      int turn = 0;
      shared.plans.produce(task.counter, task.launch.plan.tiling.work_items(),
                           [&](int work, auto& plan) { plan_tile(task.launch, work, turn++, plan); });
    }
    if (warp == 1) load_rows(task, shared);
    if (warp == 2) load_columns(task, shared);
    if (warp == 3) shared.plans.for_each([](const auto& /*plan*/) {});
  } else {
    if constexpr (kShape.consumers() > 1) take_registers<sm90::consumer_registers(kShape.consumers())>();
    shared.plans.await_init();
    Consumer<Element, kShape>(task.launch, shared, warp - kGroupWarps).run();
  }
#else
  __trap();
#endif
}

template <Side kSide>
void start(const Variant& variant, const Launch& launch, const GpuQueue& queue) {
  const int work_items = launch.plan.tiling.work_items();
  Task task{.launch = launch, .counter = sm90::counter_for(work_items, queue)};
  for (int operand = 0; operand < 2; ++operand) {
    task.rows[operand] = sm90::map_of_tokens(launch.rows<kSide>(operand), kGroupRows);
    task.columns[operand] = sm90::map_of_tokens(launch.columns<kSide>(operand), kBlock);
  }
  if (kSide == Side::kQueries) task.rows[2] = sm90::map_of_tokens(launch.job.out, kGroupRows);
  void* arguments[] = {&task};
  cuda::check(cudaLaunchKernel(variant.kernel, std::min(work_items, queue.sm_count), variant.threads,
                               arguments, variant.shared_bytes, cuda::stream_of(queue)),
              "the gradients of attention");
}

template <class Element, class Instance>
Variant variant_of() {
  constexpr Shape kShape = Instance::kShape;
  static_assert(sizeof(Shared<kShape>) <= 227 * 1024);
  return {.method = "wgmma",
          .kernel = reinterpret_cast<const void*>(differentiate_tiles<Element, Instance>),
          .threads = kShape.threads(),
          .shared_bytes = sizeof(Shared<kShape>),
          .rows = kShape.rows(),
          .block_columns = kBlock,
          .blocks_per_sm = 1,
          .start = start<kShape.side>};
}

}  // namespace headroom::attention::gpu::backward::hopper

// What the Hopper kernels of both passes share. They are persistent: one block stays on each SM, with a
// warpgroup of producers and some of consumers, and draws tiles until none is left.
#pragma once

#include <cstddef>

#include "attention/forward/cuda/sm90/task.hpp"
#include "device/pipeline.cuh"
#include "device/tma.cuh"
#include "device/warp.cuh"

// Only code for sm_90a has wgmma, and no attribute of a kernel tells that from code for sm_90. So a kernel
// without a body is marked by its launch bound.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || !defined(__CUDA_ARCH__)
#define HEADROOM_HAS_WGMMA 1
#else
#define HEADROOM_HAS_WGMMA 0
#endif

namespace headroom::attention::sm90 {

using namespace device;

inline constexpr int kGroupThreads = 128;
inline constexpr int kGroupWarps = kGroupThreads / kWarpSize;
inline constexpr int kRowBytes = 2 * kBoxColumns;

/// The next tile is drawn this many blocks before the last is loaded. Any sooner, and an SM would hold on to
/// work that an idle one could do.
inline constexpr int kDrawAhead = 3;

constexpr int producer_registers(int consumer_groups) { return consumer_groups == 2 ? 40 : 32; }
constexpr int consumer_registers(int consumer_groups) {
  return consumer_groups == 2 ? 232 : consumer_groups == 3 ? 160 : 112;
}

/// Boxes of 64 columns, as TMA writes them.
template <int kRows, int kDim>
using Boxes = std::byte[ceil_div(kDim, kBoxColumns)][kRows][kRowBytes];

/// Where a chunk of a row lies in them, under TMA's swizzle.
__device__ inline std::uint32_t address_in(const auto& boxes, int row, int chunk) {
  return shared_address(boxes[chunk / 8][row]) + (chunk % 8 ^ row % 8) * kChunkBytes;
}

[[maybe_unused]] static __device__ unsigned counters[kCounters];

/// One warp plans the block's tiles, and all the others follow. A plan's `is_last` says that there is no
/// tile, and that none follows.
template <class Plan, int kStages, int kThreads>
class PlanQueue {
 public:
  Mbarrier may_draw;  ///< The last tile's blocks are nearly all loaded.

  __device__ void init() {
    // Every thread that touches a plan arrives for itself, an order that racecheck can follow.
    pipeline_.init(kThreads - kWarpSize, kWarpSize);
    may_draw.init(1);
  }

  /// Every thread but the planner's calls it once, from its own role's code.
  __device__ static void await_init() { named_barrier_sync(1, kThreads); }

  __device__ __forceinline__ void produce(int counter, int work_items, auto plan_tile) {
    auto work = static_cast<int>(blockIdx.x);
    PipelineState<kStages> state;
#pragma unroll 1
    for (unsigned turn = 0;; ++turn, state.advance()) {
      // The first tile is planned while another warp initialises the mbarriers.
      if (turn > 0) pipeline_.producer_acquire(state);
      Plan& plan = plans_[state.stage];
      const bool is_last = work >= work_items;
      if (lane_id() == 0) plan.is_last = is_last;
      if (!is_last) plan_tile(work, plan);
      if (turn == 0) await_init();
      pipeline_.full[state.stage].arrive();
      if (is_last) return;
      may_draw.wait(turn % 2);
      work = draw(counter, work_items, work);
    }
  }

  __device__ __forceinline__ void for_each(auto visit) {
#pragma unroll 1
    for (PipelineState<kStages> state;; state.advance()) {
      pipeline_.consumer_wait(state);
      const Plan& plan = plans_[state.stage];
      if (any_lane(plan.is_last)) return;
      visit(plan);
      pipeline_.consumer_release(state);
    }
  }

 private:
  /// Every block draws until it gets no work, so the counter makes one whole turn and is 0 for the next
  /// launch.
  __device__ static int draw(int counter, int work_items, int previous) {
    if (counter == kCounters) return previous + static_cast<int>(gridDim.x);
    const unsigned drawn = lane_id() == 0 ? atomicInc(counters + counter, work_items - 1) : 0;
    return static_cast<int>(gridDim.x + __shfl_sync(kFullMask, drawn, 0));
  }

  Pipeline<kStages> pipeline_;
  Plan plans_[kStages];
};

/// For the whole warp, which counts as one consumer.
template <int kStages>
__device__ void release(Pipeline<kStages>& pipeline, PipelineState<kStages>& state) {
  if (lane_id() == 0) pipeline.consumer_release(state);
  state.advance();
}

}  // namespace headroom::attention::sm90

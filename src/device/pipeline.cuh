// How the producer and consumer warps of a block hand shared memory to each other.
#pragma once

#include "device/mbarrier.cuh"
#include "device/named_barrier.cuh"

namespace headroom::device {

/// How far one side of a pipeline has come.
template <int kStages>
struct PipelineState {
  int stage = 0;
  unsigned phase = 0;

  __device__ void advance() {
    const bool wraps = stage + 1 == kStages;
    stage = wraps ? 0 : stage + 1;
    phase ^= wraps ? 1 : 0;
  }
};

/// Stages that are filled and emptied in turn.
template <int kStages>
struct Pipeline {
  using State = PipelineState<kStages>;

  Mbarrier full[kStages];
  Mbarrier empty[kStages];

  __device__ void init(int consumers, int producers = 1) {
    for (int i = 0; i < kStages; ++i) {
      full[i].init(producers);
      empty[i].init(consumers);
    }
  }

  /// Returns the mbarrier that the producer must arrive at.
  __device__ Mbarrier& producer_acquire(State state) {
    empty[state.stage].wait(state.phase ^ 1);
    return full[state.stage];
  }

  __device__ void consumer_wait(State state) { full[state.stage].wait(state.phase); }
  __device__ void consumer_release(State state) { empty[state.stage].arrive(); }
};

/// A whole warpgroup calls each, to move registers from the producers to the consumers.
template <int kLeft>
__device__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLeft));
}

template <int kTotal>
__device__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kTotal));
}

}  // namespace headroom::device

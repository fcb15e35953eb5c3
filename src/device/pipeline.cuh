// How the producer and consumer warps of a block hand shared memory to each other.
#pragma once

#include "device/mbarrier.cuh"

namespace headroom::device {

/// Stages that are filled and emptied in turn. Each side counts the turns for itself.
template <int kStages>
struct Pipeline {
  Mbarrier full[kStages];
  Mbarrier empty[kStages];

  __device__ void init(int consumers, int producers = 1) {
    for (int i = 0; i < kStages; ++i) {
      full[i].init(producers);
      empty[i].init(consumers);
    }
  }

  __device__ static unsigned stage(unsigned turn) { return turn % kStages; }

  /// Returns the mbarrier that the producer must arrive at.
  __device__ Mbarrier& producer_acquire(unsigned turn) {
    empty[stage(turn)].wait((turn / kStages + 1) % 2);
    return full[stage(turn)];
  }

  __device__ void consumer_wait(unsigned turn) { full[stage(turn)].wait(turn / kStages % 2); }
  __device__ void consumer_release(unsigned turn) { empty[stage(turn)].arrive(); }
};

__device__ inline void named_barrier_sync(int name, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

__device__ inline void named_barrier_arrive(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

}  // namespace headroom::device

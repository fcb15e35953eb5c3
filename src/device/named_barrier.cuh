// Barriers for some of a block's warps. Number 0 is that of __syncthreads.
#pragma once

namespace headroom::device {

__device__ inline void named_barrier_sync(int name, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

/// Counts towards the barrier without waiting for it.
__device__ inline void named_barrier_arrive(int name, int threads) {
  asm volatile("barrier.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

}  // namespace headroom::device

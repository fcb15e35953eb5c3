// Messages between the blocks of a cluster. A store that signals the receiver's mbarrier costs one trip
// between SMs, where a cluster-wide barrier costs a memory fence and a round trip.
#pragma once

#include "device/mbarrier.cuh"

namespace headroom::device {

/// The same place in another block's shared memory.
__device__ inline unsigned mapa(const void* pointer, int block) {
  unsigned address = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)), "r"(block));
  return address;
}

__device__ inline void cluster_arrive() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

/// Lets other blocks signal the mbarriers that this thread has initialised, after a cluster-wide barrier.
__device__ inline void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// Writes `value` to `place` in another block, and counts its bytes in that block's copy of the mbarrier.
__device__ inline void st_async(int block, const float4* place, float4 value, const Mbarrier& barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
          mapa(place, block)),
      "r"(__float_as_uint(value.x)), "r"(__float_as_uint(value.y)), "r"(__float_as_uint(value.z)),
      "r"(__float_as_uint(value.w)), "r"(mapa(&barrier, block))
      : "memory");
}

}  // namespace headroom::device

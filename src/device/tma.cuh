// The Tensor Memory Accelerator, which copies a box of a tensor between global and shared memory.
#pragma once

#include <cuda.h>

#include "device/mbarrier.cuh"

namespace headroom::device {

/// `at` is the box's corner, innermost axis first. What lies outside the tensor arrives as zeros.
__device__ inline void tma_load(const CUtensorMap& map, int3 at, const void* to, Mbarrier& full) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], "
      "[%5];" ::"r"(shared_address(to)),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(&full))
      : "memory");
}

/// What lies outside the tensor is dropped.
__device__ inline void tma_store(const CUtensorMap& map, int3 at, const void* from) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
               "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(from))
               : "memory");
}

__device__ inline void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
__device__ inline void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

/// Makes this thread's writes to shared memory visible to TMA and wgmma.
__device__ inline void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace headroom::device

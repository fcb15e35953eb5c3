// The Tensor Memory Accelerator, which copies a box of a tensor between global and shared memory.
#pragma once

#include <cuda.h>

#include "device/mbarrier.cuh"

namespace headroom::device {

__device__ inline void tma_prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// For bytes that are read once, and should not push others out of L2.
__device__ inline std::uint64_t l2_policy(bool evicts_first) {
  std::uint64_t policy = 0;
  // NOLINTNEXTLINE(bugprone-branch-clone): the check does not compare assembly text.
  if (evicts_first) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
  return policy;
}

/// `at` is the box's corner, innermost axis first. What lies outside the tensor arrives as zeros.
__device__ inline void tma_load(const CUtensorMap& map, const int (&at)[4], const void* to, Mbarrier& full,
                                std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, "
      "{%2, %3, %4, %5}], "
      "[%6], %7;" ::"r"(shared_address(to)),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(shared_address(&full)), "l"(policy)
      : "memory");
}

__device__ inline void tma_load(const CUtensorMap& map, const int (&at)[5], const void* to, Mbarrier& full) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, "
      "%5, %6}], "
      "[%7];" ::"r"(shared_address(to)),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "r"(shared_address(&full))
      : "memory");
}

/// Brings the box into L2.
__device__ inline void tma_prefetch(const CUtensorMap& map, const int (&at)[5]) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::"l"(&map),
               "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
               : "memory");
}

/// Makes this thread's writes to shared memory visible to TMA and wgmma.
__device__ inline void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace headroom::device

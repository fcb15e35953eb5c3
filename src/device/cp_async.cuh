// Asynchronous copies from global to shared memory, from sm_80 on.
#pragma once

#include <cstdint>

namespace headroom::device {

inline constexpr int kChunkBytes = 16;  ///< What one thread copies at once.

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Copies one chunk. Unless `wanted`, it writes zeros and reads nothing.
template <bool kEvictsFirst = false>
__device__ void cp_async(std::uint32_t shared, const void* global, bool wanted) {
  if constexpr (kEvictsFirst) {
    std::uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    asm volatile(
        "{ .reg .pred skip; setp.eq.u32 skip, %2, 0;"
        "  cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, skip, %3; }" ::"r"(shared),
        "l"(global), "r"(wanted ? 1 : 0), "l"(policy)
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred skip; setp.eq.u32 skip, %2, 0;"
        "  cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skip; }" ::"r"(shared),
        "l"(global), "r"(wanted ? 1 : 0)
        : "memory");
  }
}

__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
__device__ inline void cp_async_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

template <int kPending>
__device__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace headroom::device

// Moves of up to 16 bytes a thread: asynchronous copies to shared memory, from sm_80 on, and stores.
#pragma once

#include <cstdint>

namespace headroom::device {

inline constexpr int kChunkBytes = 16;  ///< What one thread copies at once.

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Copies one chunk. Unless `wanted`, it writes zeros and reads nothing.
__device__ inline void cp_async(std::uint32_t shared, const void* global, bool wanted) {
  asm volatile(
      "{ .reg .pred skip; setp.eq.u32 skip, %2, 0;"
      "  cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skip; }" ::"r"(shared),
      "l"(global), "r"(wanted ? 1 : 0)
      : "memory");
}

__device__ inline void cp_async_word(std::uint32_t shared, const void* global) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared), "l"(global) : "memory");
}

__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
__device__ inline void cp_async_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

template <int kPending>
__device__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

__device__ inline void prefetch_line(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/// One instruction, which the compiler would otherwise split to share a word of it with another branch.
__device__ inline void st_global(void* global, uint4 chunk) {
  asm volatile("st.global.cg.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(global), "r"(chunk.x), "r"(chunk.y),
               "r"(chunk.z), "r"(chunk.w)
               : "memory");
}

}  // namespace headroom::device

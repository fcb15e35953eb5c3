// Hopper's barrier in shared memory, which counts arriving threads and the bytes of asynchronous copies.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "device/cp_async.cuh"

namespace headroom::device {

namespace ptx = ::cuda::ptx;

/// Its phases alternate between parity 0 and 1.
struct Mbarrier {
  std::uint64_t state;

  // CUDA 12.4 has no wrapper for this instruction.
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() { ptx::mbarrier_arrive(&state); }

  /// Arrives once this thread's copies by cp.async have landed.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(this))
                 : "memory");
  }

  __device__ void arrive_expect_tx(unsigned bytes) {
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &state, bytes);
  }

  /// The scope is that of the writes which the waiting thread then sees.
  template <class Scope = ptx::scope_cta_t>
  __device__ void wait(unsigned parity, Scope scope = {}) {
    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, scope, &state, parity)) {
    }
  }
};

}  // namespace headroom::device

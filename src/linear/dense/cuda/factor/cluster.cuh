// Messages between the blocks of a cluster. A store that signals the receiver's barrier costs one trip
// between SMs, where a cluster-wide barrier costs a memory fence and a round trip.
#pragma once

#include <cstdint>

namespace headroom::linear::gpu::cluster {

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// The same place in another block's shared memory.
__device__ inline unsigned address_in(int block, const void* pointer) {
  unsigned address = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)), "r"(block));
  return address;
}

__device__ inline void arrive() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
__device__ inline void wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

/// Counts the bytes that have arrived. Rounds alternate between parity 0 and 1.
struct Mailbox {
  std::uint64_t barrier;

  /// By one thread, before a cluster-wide barrier.
  __device__ void open() {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\nfence.mbarrier_init.release.cluster;" ::"r"(
                     shared_address(this))
                 : "memory");
  }

  /// By one thread, once a round.
  __device__ void expect(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  [[nodiscard]] __device__ bool has_received(unsigned parity) const {
    unsigned done = 0;
    asm volatile(
        "{ .reg .pred ready;\n"
        "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 ready, [%1], %2;\n"
        "selp.u32 %0, 1, 0, ready; }"
        : "=r"(done)
        : "r"(shared_address(this)), "r"(parity)
        : "memory");
    return done != 0;
  }

  __device__ void receive(unsigned parity) const {
    while (!has_received(parity)) {
    }
  }

  /// Writes `value` to `place` in another block, and counts it in that block's copy of this mailbox.
  __device__ void send(int block, const float4* place, float4 value) const {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::
            "r"(address_in(block, place)),
        "r"(__float_as_uint(value.x)), "r"(__float_as_uint(value.y)), "r"(__float_as_uint(value.z)),
        "r"(__float_as_uint(value.w)), "r"(address_in(block, this))
        : "memory");
  }
};

}  // namespace headroom::linear::gpu::cluster

// Barriers and bulk copies: how the warps of the Hopper kernel hand memory to each other.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace headroom::attention::hopper {

__device__ inline std::uint32_t address_of(const void* shared) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
}

class Barrier {
 public:
  __device__ void prepare(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address_of(this)), "r"(arrivals) : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_of(this)) : "memory");
  }

  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_of(this)), "r"(bytes)
                 : "memory");
  }

  __device__ void await(unsigned parity) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra "
        "again; }" ::"r"(address_of(this)),
        "r"(parity)
        : "memory");
  }

 private:
  [[maybe_unused]] std::uint64_t state_;
};

/// Slots that are filled and emptied in turn. Each side counts the turns for itself.
template <int kSlots>
struct Ring {
  Barrier filled[kSlots];
  Barrier emptied[kSlots];

  __device__ void prepare(int readers, int writers = 1) {
    for (int i = 0; i < kSlots; ++i) {
      filled[i].prepare(writers);
      emptied[i].prepare(readers);
    }
  }

  __device__ static unsigned slot(unsigned turn) { return turn % kSlots; }

  /// Returns the barrier that the writer must arrive at.
  __device__ Barrier& await_empty(unsigned turn) {
    emptied[slot(turn)].await((turn / kSlots + 1) % 2);
    return filled[slot(turn)];
  }

  __device__ void await_full(unsigned turn) const { filled[slot(turn)].await(turn / kSlots % 2); }
  __device__ void release(unsigned turn) { emptied[slot(turn)].arrive(); }
};

struct Corner {
  int column;
  int head;
  int token;
};

/// What lies outside the tensor arrives as zeros.
__device__ inline void load_box(const CUtensorMap& map, Corner at, const void* to, Barrier& arrived) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], "
      "[%5];" ::"r"(address_of(to)),
      "l"(&map), "r"(at.column), "r"(at.head), "r"(at.token), "r"(address_of(&arrived))
      : "memory");
}

/// What lies outside the tensor is dropped.
__device__ inline void store_box(const CUtensorMap& map, Corner at, const void* from) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
               "r"(at.column), "r"(at.head), "r"(at.token), "r"(address_of(from))
               : "memory");
}

__device__ inline void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
__device__ inline void await_stores_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

/// Makes this thread's writes to shared memory visible to bulk copies.
__device__ inline void publish_to_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void meet(int name, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}
__device__ inline void pass(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

}  // namespace headroom::attention::hopper

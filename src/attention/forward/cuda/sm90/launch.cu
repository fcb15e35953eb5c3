// FlashAttention-3 (Shah et al., 2024) on TMA and wgmma, in tiles of 128 query rows by 128 keys. The kernel
// is persistent: one block stays on each SM and draws tiles until none is left. Every output has one owner
// and a fixed order of additions, so results repeat bit for bit whichever SM draws it.
#include "attention/forward/cuda/sm90/launch.hpp"

#include <algorithm>

#include "attention/forward/cuda/sm90/consumer.cuh"
#include "attention/forward/cuda/sm90/producer.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::sm90 {
namespace {

constexpr int kThreads = (1 + kGroups) * kGroupThreads;

[[maybe_unused]] __device__ unsigned counters[kCounters];

// Only code for sm_90a has wgmma, and no attribute of a kernel tells that from code for sm_90. So the kernel
// without a body is marked by its launch bound.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || !defined(__CUDA_ARCH__)
#define HEADROOM_HAS_WGMMA 1
#else
#define HEADROOM_HAS_WGMMA 0
#endif

template <class Element, int kDim, bool kCapped>
__global__ void __launch_bounds__(HEADROOM_HAS_WGMMA ? kThreads : kWarpSize, 1)
    attend_tiles([[maybe_unused]] const __grid_constant__ Task task) {
#if HEADROOM_HAS_WGMMA
  extern __shared__ __align__(1024) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<kDim>*>(memory);
  if (threadIdx.x == 0) shared.init();
  __syncthreads();
  const int warp = __shfl_sync(kFullMask, static_cast<int>(threadIdx.x) / kWarpSize, 0);
  if (warp < kGroupThreads / kWarpSize) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == 1) plan_tiles(task, counters, shared);
    if (threadIdx.x == 0) load_tiles(task, shared);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Warpgroup<Element, kDim, kCapped>(task, shared, warp - kGroupThreads / kWarpSize).run();
  }
#else
  __trap();
#endif
}

struct Variant {
  void (*kernel)(Task);
  int shared_bytes;
};

template <int kDim, bool kCapped>
Variant variant_for(ElementType type) {
  static_assert(sizeof(Shared<kDim>) <= 227 * 1024);
  return with_gpu_element(type, []<class Element>(Element) {
    return Variant{attend_tiles<Element, kDim, kCapped>, sizeof(Shared<kDim>)};
  });
}

// The code of the tanh is as long as all the rest, so it stays out of the usual kernel's instruction cache.
template <int kDim>
Variant variant_for(const Job& job) {
  return job.scores.is_capped() ? variant_for<kDim, true>(job.type) : variant_for<kDim, false>(job.type);
}

// The limit belongs to the current context, so it is raised on every call and not remembered.
Variant prepared_variant(const Job& job) {
  const Variant variant =
      job.q.dim <= kBoxColumns ? variant_for<kBoxColumns>(job) : variant_for<kLargestDim>(job);
  cuda::check(
      cudaFuncSetAttribute(variant.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, variant.shared_bytes),
      "reserving shared memory for attention");
  return variant;
}

}  // namespace

bool is_loaded(int device) {
  if (!allows_hopper_kernels(device)) return false;
  // Every Hopper card gets the same code.
  static const bool has_body = [&] {
    const cuda::DeviceScope scope(device);
    return cuda::attributes_of(attend_tiles<__nv_bfloat16, kLargestDim, false>).maxThreadsPerBlock ==
           kThreads;
  }();
  return has_body;
}

void prepare(const Job& job) { prepared_variant(job); }

void launch(const Job& job, const GpuQueue& queue) {
  const Variant variant = prepared_variant(job);
  const Task task = make_task(job, queue);
  variant.kernel<<<std::min(task.order.size(), queue.sm_count), kThreads, variant.shared_bytes,
                   cuda::stream_of(queue)>>>(task);
  cuda::check_launch("attention");
}

}  // namespace headroom::attention::sm90

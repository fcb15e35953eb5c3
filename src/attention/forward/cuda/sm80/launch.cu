#include "attention/forward/cuda/sm80/launch.hpp"

#include "attention/forward/cuda/sm80/kernel.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::sm80 {
namespace {

struct Variant {
  void (*kernel)(Job);
  int shared_bytes;
  int rows;
};

template <int kDim>
Variant variant_for(ElementType type) {
  return with_gpu_element(type, []<class Element>(Element) {
    return Variant{attend_tile<Element, kDim>, SharedLayout<kDim>::kBytes, SharedLayout<kDim>::kRows};
  });
}

Variant variant_for(const Job& job) {
  if (job.q.dim <= 64) return variant_for<64>(job.type);
  return job.q.dim <= 128 ? variant_for<128>(job.type) : variant_for<kLargestDim>(job.type);
}

// The limit belongs to the current context, so it is raised on every call and not remembered.
Variant prepared_variant(const Job& job) {
  const Variant variant = variant_for(job);
  cuda::check(
      cudaFuncSetAttribute(variant.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, variant.shared_bytes),
      "reserving shared memory for attention");
  return variant;
}

}  // namespace

std::int64_t block_count(const Job& job) {
  return slot_count(job.schedule.queries, variant_for(job).rows) * job.q.heads;
}

void prepare(const Job& job) { prepared_variant(job); }

void launch(const Job& job, cudaStream_t stream) {
  const Variant variant = prepared_variant(job);
  variant.kernel<<<static_cast<unsigned>(block_count(job)), kThreads, variant.shared_bytes, stream>>>(job);
  cuda::check_launch("attention");
}

}  // namespace headroom::attention::sm80

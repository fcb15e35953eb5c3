// The instances of the mma.sync backward kernel, and which job takes which.
#include "attention/backward/cuda/variants.hpp"

#include "attention/backward/cuda/sm80/kernel.cuh"

namespace headroom::attention::gpu::backward::portable {
namespace {

// clang-format off
//                                                                              dim warps slices halves block stages blocks
template <bool kGeneral> struct Queries64 {  static constexpr Shape kShape{Side::kQueries,  64, 4, kGeneral ? 1 : 2, 1, 32, 2, 3, kGeneral}; };
template <bool kGeneral> struct Queries128 { static constexpr Shape kShape{Side::kQueries, 128, 4, kGeneral ? 1 : 2, 1, 32, kGeneral ? 2 : 1, 2, kGeneral}; };
template <bool kGeneral> struct Queries256 { static constexpr Shape kShape{Side::kQueries, 256, 4, 1, 1, 32, 1, 2, kGeneral}; };
template <bool kGeneral> struct Keys64 {     static constexpr Shape kShape{Side::kKeys,     64, 4, kGeneral ? 1 : 2, 1, 32, 2, kGeneral ? 3 : 2, kGeneral}; };
template <bool kGeneral> struct Keys128 {    static constexpr Shape kShape{Side::kKeys,    128, 4, 1, 1, kGeneral ? 32 : 64, kGeneral ? 2 : 1, 2, kGeneral}; };
template <bool kGeneral> struct Keys256 {    static constexpr Shape kShape{Side::kKeys,    256, kGeneral ? 8 : 4, 1, 2, kGeneral ? 32 : 16, kGeneral ? 1 : 2, kGeneral ? 1 : 2, kGeneral}; };
// clang-format on

template <class Element, class Instance>
Variant on_any_card(const GpuInfo& gpu) {
  static_assert(TileRun<Element, Instance::kShape>::kSharedBytes <= 99 * 1024);
  return variant_of<Element, Instance>(gpu);
}

template <class Element, bool kGeneral>
Variant choose(const Job& job, Side side, const GpuInfo& gpu) {
  const std::int64_t dim = std::max(job.q.dim, job.v.dim);
  if (side == Side::kQueries) {
    if (dim <= 64) return on_any_card<Element, Queries64<kGeneral>>(gpu);
    return dim <= 128 ? on_any_card<Element, Queries128<kGeneral>>(gpu)
                      : on_any_card<Element, Queries256<kGeneral>>(gpu);
  }
  if (dim <= 64) return on_any_card<Element, Keys64<kGeneral>>(gpu);
  return dim <= 128 ? on_any_card<Element, Keys128<kGeneral>>(gpu)
                    : on_any_card<Element, Keys256<kGeneral>>(gpu);
}

}  // namespace

Variant variant_for(const BackwardJob& job, Side side, int device) {
  return with_gpu_element(job.type, [&]<class Element>(Element) {
    return is_general(job) ? choose<Element, true>(job, side, gpu_info(device))
                           : choose<Element, false>(job, side, gpu_info(device));
  });
}

}  // namespace headroom::attention::gpu::backward::portable

// The instances of the Hopper backward kernel, and which job takes which.
#include "attention/backward/cuda/variants.hpp"

#include "attention/backward/cuda/sm90/kernel.cuh"
#include "attention/forward/cuda/sm90/variants.hpp"

namespace headroom::attention::gpu::backward::hopper {
namespace {

// clang-format off
//                                                                                         dim  groups       halves stages
template <bool kGeneral> struct Queries64 {  static constexpr Shape kShape{Side::kQueries,  64, 3,                1, 6, kGeneral}; };
template <bool kGeneral> struct Queries128 { static constexpr Shape kShape{Side::kQueries, 128, 2,                1, 3, kGeneral}; };
template <bool kGeneral> struct Queries256 { static constexpr Shape kShape{Side::kQueries, 256, 1,                1, 2, kGeneral}; };
template <bool kGeneral> struct Keys64 {     static constexpr Shape kShape{Side::kKeys,     64, kGeneral ? 2 : 3, 1, 6, kGeneral}; };
template <bool kGeneral> struct Keys128 {    static constexpr Shape kShape{Side::kKeys,    128, 2,                1, 4, kGeneral}; };
template <bool kGeneral> struct Keys256 {    static constexpr Shape kShape{Side::kKeys,    256, 1,                2, 2, kGeneral}; };
// clang-format on

template <class Element, bool kGeneral>
Variant choose(const Job& job, Side side) {
  const std::int64_t dim = std::max(job.q.dim, job.v.dim);
  if (side == Side::kQueries) {
    if (dim <= 64) return variant_of<Element, Queries64<kGeneral>>();
    return dim <= 128 ? variant_of<Element, Queries128<kGeneral>>()
                      : variant_of<Element, Queries256<kGeneral>>();
  }
  if (dim <= 64) return variant_of<Element, Keys64<kGeneral>>();
  return dim <= 128 ? variant_of<Element, Keys128<kGeneral>>() : variant_of<Element, Keys256<kGeneral>>();
}

}  // namespace

std::optional<Variant> variant_for(const BackwardJob& job, Side side, int device) {
  if (job.portable || !sm90::is_loaded(device) || !sm90::can_be_mapped(job) ||
      !sm90::can_be_mapped(job.out) || !sm90::can_be_mapped(job.d_out)) {
    return std::nullopt;
  }
  return with_gpu_element(job.type, [&]<class Element>(Element) {
    return is_general(job) ? choose<Element, true>(job, side) : choose<Element, false>(job, side);
  });
}

}  // namespace headroom::attention::gpu::backward::hopper

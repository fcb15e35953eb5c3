// The instances of the mma.sync kernel, and which job takes which.
#include "attention/forward/cuda/sm80/variants.hpp"

#include "attention/forward/cuda/sm80/kernel.cuh"

namespace headroom::attention::sm80 {
namespace {

// clang-format off
//                                               dim  value warps slices keys  blocks general
struct Plain64 {    static constexpr Shape kShape{ 64,   64,   4,    2,   64,    2}; };
struct Plain96 {    static constexpr Shape kShape{ 96,   96,   4,    2,   64,    2}; };
struct Plain128 {   static constexpr Shape kShape{128,  128,   4,    2,   64,    2}; };
struct Plain256 {   static constexpr Shape kShape{256,  256,   4,    1,   64,    2}; };
struct General64 {  static constexpr Shape kShape{ 64,   64,   4,    1,   64,    4,   true}; };
struct General128 { static constexpr Shape kShape{128,  128,   4,    1,   64,    3,   true}; };
struct General256 { static constexpr Shape kShape{256,  256,   4,    1,   32,    2,   true}; };
// clang-format on

template <class Element>
Variant choose(const Job& job, const GpuInfo& gpu) {
  const std::int64_t dim = std::max(job.q.dim, job.v.dim);
  const bool is_general = needs_general_kernel(job);
  if (dim > 128) return is_general ? variant_of<Element, General256>(gpu) : variant_of<Element, Plain256>(gpu);
  // Few rows fill the small tiles better, and more of those keep loads in flight.
  if (is_general || rows_per_key_head(job) <= General128::kShape.rows())
    return dim <= 64 ? variant_of<Element, General64>(gpu) : variant_of<Element, General128>(gpu);
  if (dim <= 64) return variant_of<Element, Plain64>(gpu);
  return dim <= 96 ? variant_of<Element, Plain96>(gpu) : variant_of<Element, Plain128>(gpu);
}

}  // namespace

Variant variant_for(const Job& job, int device) {
  return with_gpu_element(job.type, [&]<class Element>(Element) { return choose<Element>(job, gpu_info(device)); });
}

}  // namespace headroom::attention::sm80

// The instances of the Hopper kernel, and which job takes which.
#include "attention/forward/cuda/sm90/variants.hpp"

#include "attention/forward/cuda/sm90/kernel.cuh"

namespace headroom::attention::sm90 {
namespace {

// clang-format off
//                                               dim  value groups keys  q, k, v stages  overlaps general
struct Plain64 {    static constexpr Shape kShape{ 64,   64,   4,   80,   2, 6, 6,       false}; };
struct Plain96 {    static constexpr Shape kShape{ 96,   96,   3,   96,   1, 3, 4,       true}; };
struct Plain128 {   static constexpr Shape kShape{128,  128,   3,   64,   2, 4, 4,       true}; };
struct Few128 {     static constexpr Shape kShape{128,  128,   2,   64,   1, 6, 6,       true}; };
struct Plain192 {   static constexpr Shape kShape{192,  128,   2,  128,   1, 2, 2,       true}; };
struct Plain256 {   static constexpr Shape kShape{256,  256,   2,   80,   1, 2, 2,       true}; };
struct General64 {  static constexpr Shape kShape{ 64,   64,   4,   64,   2, 4, 4,       false,   true}; };
struct General128 { static constexpr Shape kShape{128,  128,   3,   96,   1, 3, 2,       false,   true}; };
struct General256 { static constexpr Shape kShape{256,  256,   2,   64,   1, 2, 2,       false,   true}; };
// clang-format on

/// Few queries on many keys leave most of a taller tile idle, and need the deeper pipeline more.
bool fills_short_tiles_better(const Job& job) {
  const std::int64_t rows = rows_per_key_head(job);
  return has_many_keys(job) && rows <= 2 * std::int64_t{Few128::kShape.rows()} &&
         round_up(rows, Few128::kShape.rows()) < round_up(rows, Plain128::kShape.rows());
}

template <class Element>
Variant choose(const Job& job) {
  const std::int64_t dim = std::max(job.q.dim, job.v.dim);
  if (needs_general_kernel(job)) {
    if (dim <= 64) return variant_of<Element, General64>();
    return dim <= 128 ? variant_of<Element, General128>() : variant_of<Element, General256>();
  }
  if (dim <= 64) return variant_of<Element, Plain64>();
  if (dim <= 96) return variant_of<Element, Plain96>();
  if (dim <= 128)
    return fills_short_tiles_better(job) ? variant_of<Element, Few128>() : variant_of<Element, Plain128>();
  return dim <= 192 && job.v.dim <= 128 ? variant_of<Element, Plain192>() : variant_of<Element, Plain256>();
}

}  // namespace

bool is_loaded(int device) {
  if (!allows_hopper_kernels(device)) return false;
  // Every Hopper card gets the same code.
  static const bool has_body = [&] {
    const cuda::DeviceScope scope(device);
    return cuda::attributes_of(attend_tiles<__nv_bfloat16, Plain128>).maxThreadsPerBlock > kWarpSize;
  }();
  return has_body;
}

std::optional<Variant> variant_for(const Job& job, int device) {
  if (job.portable || !is_loaded(device) || !can_be_mapped(job)) return std::nullopt;
  return with_gpu_element(job.type, [&]<class Element>(Element) { return choose<Element>(job); });
}

}  // namespace headroom::attention::sm90

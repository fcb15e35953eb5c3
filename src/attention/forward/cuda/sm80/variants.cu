// The instances of the mma.sync kernel, and which job takes which.
#include "attention/forward/cuda/sm80/variants.hpp"

#include "attention/forward/cuda/sm80/kernel.cuh"

namespace headroom::attention::sm80 {
namespace {

// clang-format off
//                                               dim  value warps slices keys blocks general spreads kept
struct Plain64 {    static constexpr Shape kShape{ 64,   64,   4,    2,   48,   3}; };
struct Plain96 {    static constexpr Shape kShape{ 96,   96,   4,    2,   64,   2,   false,  true}; };
struct Plain128 {   static constexpr Shape kShape{128,  128,   4,    2,   64,   2}; };
struct Few128 {     static constexpr Shape kShape{128,  128,   4,    1,   64,   3}; };
struct Plain192 {   static constexpr Shape kShape{192,  128,   4,    1,   64,   2,   false,  true}; };
struct Plain256 {   static constexpr Shape kShape{256,  256,   4,    1,   64,   2,   false,  true}; };
struct Tall256 {    static constexpr Shape kShape{256,  256,   8,    1,   96,   1,   false,  true,   64}; };
struct General64 {  static constexpr Shape kShape{ 64,   64,   4,    1,   64,   3,   true}; };
struct General128 { static constexpr Shape kShape{128,  128,   4,    1,   64,   3,   true}; };
struct General256 { static constexpr Shape kShape{256,  256,   4,    1,   32,   2,   true}; };
// clang-format on

template <class... Instances>
constexpr bool kFitEveryCard = ((TileRun<__half, Instances::kShape>::kSharedBytes <= 99 * 1024) && ...);
static_assert(
    kFitEveryCard<Plain64, Plain96, Plain128, Few128, Plain192, Plain256, General64, General128, General256>);

template <class Element>
Variant choose(const Job& job, const GpuInfo& gpu) {
  const std::int64_t dim = std::max(job.q.dim, job.v.dim);
  // Few rows fill the tiles of one slice better, and more of those keep loads in flight.
  const std::int64_t rows = rows_per_key_head(job);
  if (needs_general_kernel(job) || (dim <= 64 && rows <= 2 * kWarpRows)) {
    if (dim <= 64) return variant_of<Element, General64>(gpu);
    return dim <= 128 ? variant_of<Element, General128>(gpu) : variant_of<Element, General256>(gpu);
  }
  if (dim <= 64) return variant_of<Element, Plain64>(gpu);
  if (dim <= 128 && rows <= 3 * Few128::kShape.rows() / 2) return variant_of<Element, Few128>(gpu);
  if (dim <= 96) return variant_of<Element, Plain96>(gpu);
  if (dim <= 128) return variant_of<Element, Plain128>(gpu);
  if (dim <= 192 && job.v.dim <= 128) return variant_of<Element, Plain192>(gpu);
  const bool has_room = gpu.shared_bytes_per_block >= TileRun<Element, Tall256::kShape>::kSharedBytes;
  return has_room && rows > Plain256::kShape.rows() ? variant_of<Element, Tall256>(gpu)
                                                    : variant_of<Element, Plain256>(gpu);
}

}  // namespace

Variant variant_for(const Job& job, int device) {
  return with_gpu_element(job.type,
                          [&]<class Element>(Element) { return choose<Element>(job, gpu_info(device)); });
}

}  // namespace headroom::attention::sm80

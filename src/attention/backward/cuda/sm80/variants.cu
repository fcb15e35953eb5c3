// The instances of the mma.sync backward kernel, and which job takes which.
#include "attention/backward/cuda/variants.hpp"

#include "attention/backward/cuda/sm80/kernel.cuh"

namespace headroom::attention::gpu::backward::portable {
namespace {

// clang-format off
//                                                                          dim warps slices halves block stages blocks general
struct Queries64 {         static constexpr Shape kShape{Side::kQueries,  64,   4,    2,     1,     64,    2,     2}; };
struct Queries128 {        static constexpr Shape kShape{Side::kQueries, 128,   4,    2,     1,     32,    1,     2}; };
struct RoomyQueries128 {   static constexpr Shape kShape{Side::kQueries, 128,   4,    2,     1,     32,    2,     2}; };
struct Queries256 {        static constexpr Shape kShape{Side::kQueries, 256,   4,    1,     1,     32,    1,     2}; };
struct GeneralQueries64 {  static constexpr Shape kShape{Side::kQueries,  64,   4,    1,     1,     32,    2,     3,    true}; };
struct GeneralQueries128 { static constexpr Shape kShape{Side::kQueries, 128,   4,    1,     1,     32,    2,     2,    true}; };
struct GeneralQueries256 { static constexpr Shape kShape{Side::kQueries, 256,   4,    1,     1,     32,    1,     2,    true}; };
struct Keys64 {            static constexpr Shape kShape{Side::kKeys,     64,   4,    2,     1,     32,    2,     2}; };
struct Keys128 {           static constexpr Shape kShape{Side::kKeys,    128,   4,    2,     2,     32,    2,     2}; };
struct RoomyKeys128 {      static constexpr Shape kShape{Side::kKeys,    128,   8,    2,     2,     64,    2,     1}; };
struct Keys256 {           static constexpr Shape kShape{Side::kKeys,    256,   4,    1,     2,     16,    2,     2}; };
struct GeneralKeys64 {     static constexpr Shape kShape{Side::kKeys,     64,   4,    1,     1,     32,    2,     3,    true}; };
struct GeneralKeys128 {    static constexpr Shape kShape{Side::kKeys,    128,   4,    1,     1,     32,    2,     2,    true}; };
struct GeneralKeys256 {    static constexpr Shape kShape{Side::kKeys,    256,   8,    1,     2,     32,    1,     1,    true}; };
// clang-format on

constexpr int kFewestRoomyTokens = 2048;

/// For head sizes up to 64, 128 and 256.
template <class Element, class Narrow, class Middle, class Wide>
Variant by_size(std::int64_t dim, const GpuInfo& gpu) {
  static_assert(std::max({TileRun<Element, Narrow::kShape>::kSharedBytes,
                          TileRun<Element, Middle::kShape>::kSharedBytes,
                          TileRun<Element, Wide::kShape>::kSharedBytes}) <= 99 * 1024,
                "every card has that much");
  if (dim <= 64) return variant_of<Element, Narrow>(gpu);
  return dim <= 128 ? variant_of<Element, Middle>(gpu) : variant_of<Element, Wide>(gpu);
}

template <class Element>
Variant choose(const BackwardJob& job, Side side, const GpuInfo& gpu) {
  const std::int64_t dim = std::max(job.q.dim, job.v.dim);
  const bool of_keys = side == Side::kKeys;
  if (is_general(job)) {
    return of_keys ? by_size<Element, GeneralKeys64, GeneralKeys128, GeneralKeys256>(dim, gpu)
                   : by_size<Element, GeneralQueries64, GeneralQueries128, GeneralQueries256>(dim, gpu);
  }
  if (dim > 64 && dim <= 128 && mean_length(job.schedule.queries) >= kFewestRoomyTokens) {
    const Variant roomy =
        of_keys ? variant_of<Element, RoomyKeys128>(gpu) : variant_of<Element, RoomyQueries128>(gpu);
    if (std::cmp_less_equal(roomy.shared_bytes * (of_keys ? 1 : 2), gpu.shared_bytes_per_block)) return roomy;
  }
  return of_keys ? by_size<Element, Keys64, Keys128, Keys256>(dim, gpu)
                 : by_size<Element, Queries64, Queries128, Queries256>(dim, gpu);
}

}  // namespace

Variant variant_for(const BackwardJob& job, Side side, int device) {
  return with_gpu_element(
      job.type, [&]<class Element>(Element) { return choose<Element>(job, side, gpu_info(device)); });
}

}  // namespace headroom::attention::gpu::backward::portable

// The instances of the mma.sync backward kernel, and which job takes which.
#include "attention/backward/cuda/variants.hpp"

#include "attention/backward/cuda/sm80/kernel.cuh"

namespace headroom::attention::gpu::backward::portable {
namespace {

// clang-format off
//                                                                          dim warps slices halves block stages blocks general
struct Queries64 {         static constexpr Shape kShape{Side::kQueries,  64,   4,    2,     1,     64,    2,     2}; };
struct Queries96 {         static constexpr Shape kShape{Side::kQueries,  96,   4,    2,     1,     32,    2,     2}; };
struct Queries128 {        static constexpr Shape kShape{Side::kQueries, 128,   4,    2,     1,     32,    1,     2}; };
struct RoomyQueries128 {   static constexpr Shape kShape{Side::kQueries, 128,   4,    2,     1,     32,    2,     2}; };
struct Queries256 {        static constexpr Shape kShape{Side::kQueries, 256,   4,    1,     1,     32,    1,     2}; };
struct RoomyQueries256 {   static constexpr Shape kShape{Side::kQueries, 256,   8,    1,     1,     64,    1,     1}; };
struct GeneralQueries64 {  static constexpr Shape kShape{Side::kQueries,  64,   4,    1,     1,     32,    2,     3,    true}; };
struct GeneralQueries128 { static constexpr Shape kShape{Side::kQueries, 128,   4,    1,     1,     32,    2,     2,    true}; };
struct GeneralQueries256 { static constexpr Shape kShape{Side::kQueries, 256,   4,    1,     1,     32,    1,     2,    true}; };
struct Keys64 {            static constexpr Shape kShape{Side::kKeys,     64,   4,    2,     1,     32,    2,     2}; };
struct Keys96 {            static constexpr Shape kShape{Side::kKeys,     96,   4,    2,     2,     64,    2,     2}; };
struct Keys128 {           static constexpr Shape kShape{Side::kKeys,    128,   4,    2,     2,     32,    2,     2}; };
struct RoomyKeys128 {      static constexpr Shape kShape{Side::kKeys,    128,   8,    2,     2,     64,    2,     1}; };
struct Keys256 {           static constexpr Shape kShape{Side::kKeys,    256,   4,    1,     2,     16,    2,     2}; };
struct RoomyKeys256 {      static constexpr Shape kShape{Side::kKeys,    256,   8,    1,     2,     64,    2,     1}; };
struct GeneralKeys64 {     static constexpr Shape kShape{Side::kKeys,     64,   4,    1,     1,     32,    2,     3,    true}; };
struct GeneralKeys128 {    static constexpr Shape kShape{Side::kKeys,    128,   4,    1,     1,     32,    2,     2,    true}; };
struct GeneralKeys256 {    static constexpr Shape kShape{Side::kKeys,    256,   8,    1,     2,     32,    1,     1,    true}; };
// clang-format on

constexpr int kFewestRoomyTokens = 2048;

template <class Element, class OfQueries, class OfKeys>
Variant by_side(Side side, const GpuInfo& gpu) {
  return side == Side::kKeys ? variant_of<Element, OfKeys>(gpu) : variant_of<Element, OfQueries>(gpu);
}

template <class Element, class OfQueries, class OfKeys>
Variant for_every_card(Side side, const GpuInfo& gpu) {
  static_assert(std::max(TileRun<Element, OfQueries::kShape>::kSharedBytes,
                         TileRun<Element, OfKeys::kShape>::kSharedBytes) <= 99 * 1024,
                "every card has that much");
  return by_side<Element, OfQueries, OfKeys>(side, gpu);
}

template <class Element>
Variant choose(const BackwardJob& job, Side side, const GpuInfo& gpu) {
  const std::int64_t dim = std::max(job.q.dim, job.v.dim);
  if (is_general(job)) {
    if (dim <= 64) return for_every_card<Element, GeneralQueries64, GeneralKeys64>(side, gpu);
    if (dim <= 128) return for_every_card<Element, GeneralQueries128, GeneralKeys128>(side, gpu);
    return for_every_card<Element, GeneralQueries256, GeneralKeys256>(side, gpu);
  }
  if (dim <= 64) return for_every_card<Element, Queries64, Keys64>(side, gpu);
  if (dim <= 96) return for_every_card<Element, Queries96, Keys96>(side, gpu);
  if (mean_length(job.schedule.queries) >= kFewestRoomyTokens) {
    const Variant roomy = dim <= 128 ? by_side<Element, RoomyQueries128, RoomyKeys128>(side, gpu)
                                     : by_side<Element, RoomyQueries256, RoomyKeys256>(side, gpu);
    // It pays only if eight warps fit on an SM.
    const int blocks = 8 * kWarpSize / roomy.threads;
    if (std::cmp_less_equal(blocks * roomy.shared_bytes, gpu.shared_bytes_per_block)) return roomy;
  }
  if (dim <= 128) return for_every_card<Element, Queries128, Keys128>(side, gpu);
  return for_every_card<Element, Queries256, Keys256>(side, gpu);
}

}  // namespace

Variant variant_for(const BackwardJob& job, Side side, int device) {
  return with_gpu_element(
      job.type, [&]<class Element>(Element) { return choose<Element>(job, side, gpu_info(device)); });
}

}  // namespace headroom::attention::gpu::backward::portable

#include "attention/forward/cuda/sm90/task.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>
#include <mutex>

#include "attention/forward/cuda/sm90/launch.hpp"
#include "base/forks.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/driver_entry.hpp"

namespace headroom::attention::sm90 {
namespace {

constexpr std::int64_t kElementBytes = 2;
/// So many SMs should be reading one head's keys at a time, or L2 no longer spares the memory.
constexpr int kSharingSms = 8;

int pack_shift_of(const Job& job) { return std::countr_zero(static_cast<unsigned>(job.group | kWarpRows)); }

std::int64_t tile_count(const Job& job) { return ceil_div(job.q.tokens, kTileRows >> pack_shift_of(job)); }

bool can_be_mapped(const Heads& view) {
  constexpr std::int64_t kStrideLimit = (std::int64_t{1} << 40) / kElementBytes;
  const auto is_usable = [](std::int64_t count, std::int64_t stride) {
    return count == 1 || (stride > 0 && stride < kStrideLimit);
  };
  return view.tokens > 0 && is_usable(view.tokens, view.token_stride) &&
         is_usable(view.heads, view.head_stride);
}

/// A box has `rows` rows of 64 columns, from 2^pack_shift heads.
CUtensorMap map_of(const Heads& view, int rows, int pack_shift) {
  static auto* const encode =
      cuda::find_in_driver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled", 12000);
  const auto bytes = [&](std::int64_t count, std::int64_t stride) {
    return static_cast<cuuint64_t>((count == 1 ? view.dim : stride) * kElementBytes);
  };
  const std::array sizes{static_cast<cuuint64_t>(view.dim), static_cast<cuuint64_t>(view.heads),
                         static_cast<cuuint64_t>(view.tokens)};
  const std::array strides{bytes(view.heads, view.head_stride), bytes(view.tokens, view.token_stride)};
  const std::array<cuuint32_t, 3> box{kBoxColumns, 1U << pack_shift,
                                      static_cast<cuuint32_t>(rows >> pack_shift)};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};
  CUtensorMap map;
  const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, const_cast<void*>(view.data),
                                 sizes.data(), strides.data(), box.data(), steps.data(),
                                 CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw MachineError(
        fmt::format("describing a tensor failed on the GPU: error {}", static_cast<int>(status)));
  return map;
}

/// Launches that may overlap need different counters. Those of one stream take turns, but a captured one can
/// be replayed on any.
int counter_for(cudaStream_t stream) {
  static ProcessMutex mutex;
  static std::map<unsigned long long, int> of_streams;
  static int taken = 0;
  cudaStreamCaptureStatus capture{};
  cuda::check(cudaStreamIsCapturing(stream, &capture), "asking about a stream");
  unsigned long long id = 0;
  if (capture == cudaStreamCaptureStatusNone)
    cuda::check(cudaStreamGetId(stream, &id), "asking about a stream");
  const std::scoped_lock lock(mutex);
  if (const auto known = of_streams.find(id);
      capture == cudaStreamCaptureStatusNone && known != of_streams.end())
    return known->second;
  if (taken == kCounters) return kCounters;
  if (capture == cudaStreamCaptureStatusNone) of_streams[id] = taken;
  return taken++;
}

}  // namespace

bool suits(const Job& job, int device) {
  // A tile of many sequences walks all their keys in turn, which for few queries on long ones leaves most SMs
  // idle.
  const bool fills_the_gpu = job.q.tokens >= std::int64_t{kGroupRows} * job.schedule.queries.sequences ||
                             job.k.tokens <= 2 * job.q.tokens;
  return !job.portable && is_loaded(device) && job.q.dim <= kLargestDim && fills_the_gpu &&
         tile_count(job) * job.q.heads < std::numeric_limits<int>::max() / 2 &&
         std::ranges::all_of(std::array<Heads, 4>{job.q, job.k, job.v, job.out}, can_be_mapped);
}

Task make_task(const Job& job, const GpuQueue& queue) {
  const int shift = pack_shift_of(job);
  const auto head_packs = static_cast<int>(job.q.heads >> shift);
  const int run_tiles = head_packs * kSharingSms <= queue.sm_count ? 1 : kSharingSms;
  return {.q = map_of(job.q, kGroupRows, shift),
          .k = map_of(job.k, kBlockKeys, 0),
          .v = map_of(job.v, kBlockKeys, 0),
          .out = map_of(job.out, kWarpRows, shift),
          .job = job,
          .order = {static_cast<int>(tile_count(job)), head_packs, run_tiles},
          .pack_shift = shift,
          .counter = counter_for(cuda::stream_of(queue))};
}

}  // namespace headroom::attention::sm90

#include "attention/forward/cuda/sm90/task.hpp"

#include <fmt/format.h>

#include <array>
#include <map>
#include <mutex>
#include <numeric>

#include "base/forks.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/driver_entry.hpp"

namespace headroom::attention::sm90 {
namespace {

constexpr std::int64_t kElementBytes = 2;
/// A box of fewer keys would not fill the rows of one swizzle pattern.
constexpr int kFewestBoxKeys = 8;

struct Axis {
  std::int64_t count;
  std::int64_t stride;
  int box = 1;
};

/// The axes come innermost first, after that of a head's elements.
template <std::size_t kAxes>
CUtensorMap map_of(const Heads& view, const std::array<Axis, kAxes>& axes) {
  static auto* const encode =
      cuda::find_in_driver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled", 12000);
  std::array<cuuint64_t, kAxes + 1> sizes{static_cast<cuuint64_t>(view.dim)};
  std::array<cuuint64_t, kAxes> strides{};
  std::array<cuuint32_t, kAxes + 1> box{kBoxColumns};
  std::array<cuuint32_t, kAxes + 1> steps{};
  steps.fill(1);
  for (std::size_t i = 0; i < kAxes; ++i) {
    sizes[i + 1] = axes[i].count;
    strides[i] = (axes[i].count == 1 ? view.dim : axes[i].stride) * kElementBytes;
    box[i + 1] = axes[i].box;
  }
  CUtensorMap map;
  const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, kAxes + 1,
                                 const_cast<void*>(view.data), sizes.data(), strides.data(), box.data(),
                                 steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw MachineError(
        fmt::format("describing a tensor failed on the GPU: error {}", static_cast<int>(status)));
  return map;
}

CUtensorMap map_of_queries(const Heads& view, int group, int pack_shift) {
  return map_of(view, std::array{Axis{group, view.head_stride, 1 << pack_shift},
                                 Axis{view.heads / group, view.head_stride * group},
                                 Axis{view.tokens, view.token_stride, kGroupRows >> pack_shift},
                                 Axis{view.entries, view.entry_stride}});
}

}  // namespace

bool can_be_mapped(const Heads& view) {
  constexpr std::int64_t kStrideLimit = (std::int64_t{1} << 40) / kElementBytes;
  const auto is_usable = [](std::int64_t count, std::int64_t stride) {
    return count == 1 || (count > 1 && stride > 0 && stride < kStrideLimit / count);
  };
  return is_usable(view.entries, view.entry_stride) && is_usable(view.tokens, view.token_stride) &&
         is_usable(view.heads, view.head_stride);
}

CUtensorMap map_of_tokens(const Heads& view, int box_tokens) {
  return map_of(
      view, std::array{Axis{view.heads, view.head_stride}, Axis{view.tokens, view.token_stride, box_tokens},
                       Axis{view.entries, view.entry_stride}});
}

// Launches that may overlap need different counters. Those of one stream take turns, but a captured one can
// be replayed on any.
int counter_for(int work_items, const GpuQueue& queue) {
  if (work_items <= queue.sm_count) return kCounters;
  cudaStream_t stream = cuda::stream_of(queue);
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

bool can_be_mapped(const Job& job) {
  return can_be_mapped(job.q) && can_be_mapped(job.k) && can_be_mapped(job.v) &&
         (job.pages.pages == nullptr || job.pages.page_tokens % kFewestBoxKeys == 0);
}

Task make_task(const Launch& launch, int block_keys, const GpuQueue& queue) {
  const Job& job = launch.job;
  const Tiling& tiling = launch.tiling;
  const int box_keys = job.pages.pages == nullptr ? block_keys : std::gcd(block_keys, job.pages.page_tokens);
  return {.q = map_of_queries(job.q, job.group, tiling.pack_shift),
          .k = map_of_tokens(job.k, box_keys),
          .v = map_of_tokens(job.v, box_keys),
          .launch = launch,
          .box_keys = box_keys,
          .streams_keys = !tiling.spans_sequences && tiling.tiles_each == 1 && tiling.packs_per_group == 1,
          .counter = counter_for(tiling.work_items(), queue)};
}

}  // namespace headroom::attention::sm90

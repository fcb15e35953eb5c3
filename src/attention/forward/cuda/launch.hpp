// What either attention kernel is given, and the small kernels that run before and after it.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "attention/forward/tiling.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::attention::gpu {

inline constexpr int kLargestDim = 256;
inline constexpr int kChunkElements = 8;  ///< In 16 bytes, which is what the kernels load and store.

/// A mask tensor as the tiles need it. A strip is what one tile sees of it; tiles share one along each axis
/// that the mask broadcasts.
struct MaskSummary {
  int blocks = 0;  ///< Of keys, in a strip.
  int rows = 0;    ///< In a strip.
  int places = 1;  ///< Strips along the queries.
  int heads = 1;
  std::int32_t* entries = nullptr;  ///< [strips][blocks], as in BlockList.
  std::int32_t* before = nullptr;   ///< [strips][blocks + 1]
  uint4* bits = nullptr;      ///< [strips][blocks][rows]: a bit for each key of the block that the row sees.
  bool is_stageable = false;  ///< The bias has q's type, and lies in whole chunks.

  [[nodiscard]] HEADROOM_HOST_DEVICE std::int64_t strip_of(const Job& job, std::int64_t sequence, int head,
                                                           int place) const {
    return ((job.mask.sequence_stride == 0 ? 0 : sequence) * heads + (heads == 1 ? 0 : head)) * places +
           (places == 1 ? 0 : place);
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE std::int64_t strip_of(const Job& job, const Tile& tile) const {
    return strip_of(job, tile.sequence, tile.key_head * job.group + tile.first_in_group, tile.place);
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE BlockList list_of(const Job& job, const Tile& tile) const {
    if (entries == nullptr) return {};
    const std::int64_t strip = strip_of(job, tile);
    return {entries + strip * blocks, before + strip * (blocks + 1)};
  }
};

/// What each part of a split item leaves of its rows.
struct PartialRows {
  float* out = nullptr;           ///< [parts][rows][v's head size], not yet divided by the sum.
  float2* max_and_sum = nullptr;  ///< [parts][rows]
  int rows = 0;
};

struct Launch {
  Job job;
  Tiling tiling;
  MaskSummary mask;
  PartialRows partial;
};

/// Whether the job needs more than a scale, a causal mask and a window. The kernels' plain variants leave
/// that code out, since it would cost registers and instruction cache.
inline bool needs_general_kernel(const Job& job) {
  return job.scores.is_capped() || job.mask.data != nullptr || job.alibi_slopes != nullptr ||
         job.pages.pages != nullptr || job.dropout.is_on();
}

/// One instance of an attention kernel.
struct Variant {
  const char* method;
  const void* kernel;
  int threads;
  int shared_bytes;
  TileShape shape;
  void (*start)(const Variant& variant, const Launch& launch, const GpuQueue& queue);
};

/// Fills in `launch.mask`, and returns the memory that it points to.
DeviceBuffer<uint4> summarise_mask(Launch& launch, int block_keys, const GpuQueue& queue);

/// Writes the output and `lse` from the partial rows.
void combine_splits(const Launch& launch, const GpuQueue& queue);

/// Copies the 16-bit elements that both tensors have room for, and fills the rest of `to` with zeros.
void copy_heads(const Heads& from, const HeadsView<void>& to, const GpuQueue& queue);

}  // namespace headroom::attention::gpu

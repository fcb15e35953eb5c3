// Reads a mask tensor once, and leaves for each tile the list of the key blocks that it must visit: open
// ones, which need no mask, ones that a bit a key describes, and ones with a real bias. A thread block takes
// one strip, and each of its threads eight neighbouring keys at a time.
#include <algorithm>
#include <bit>

#include "attention/forward/cuda/bias.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::gpu {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostRows = 256;
constexpr int kRowsInFlight = 4;

// What the entries of a block may be. Masks often hide a key with the type's lowest number. That is finite,
// so it hides nothing from a row that has nothing higher.
constexpr int kZero = 1;
constexpr int kHidden = 2;
constexpr int kLowest = 4;
constexpr int kOther = 8;

struct Reading {
  int block_keys;
  int columns;      ///< The threads along the keys: a power of two, and at least a warp.
  bool is_aligned;  ///< Eight entries can be loaded at once.
  float lowest;
  bool lowest_can_hide;  ///< No other mask could take a row's higher entries from it.
};

template <class Entry>
struct alignas(kChunkElements * sizeof(Entry) < 16 ? 8 : 16) Group {
  Entry entries[kChunkElements];
};

/// Past the last key it repeats that one.
template <class Entry>
__device__ __forceinline__ Group<Entry> load_group(const Entry* first, int keys, std::int64_t stride,
                                                   bool is_aligned) {
  if (is_aligned && keys >= kChunkElements) return *reinterpret_cast<const Group<Entry>*>(first);
  Group<Entry> group;
#pragma unroll
  for (int i = 0; i < kChunkElements; ++i) group.entries[i] = first[min(i, keys - 1) * stride];
  return group;
}

/// Returns a bit for each entry that leaves its score as it is, and adds what it met to `found`.
template <class Entry>
__device__ __forceinline__ unsigned classify(const Group<Entry>& group, float lowest, int& found) {
  unsigned open = 0;
  if constexpr (sizeof(Entry) == 1) {
    uint2 words;
    memcpy(&words, &group, sizeof(words));
    const auto gather = [](unsigned word) { return (__vcmpne4(word, 0) & 0x08040201U) * 0x01010101U >> 24; };
    open = gather(words.x) | gather(words.y) << 4;
    found |= (open != 0 ? kZero : 0) | (open != 0xff ? kHidden : 0);
  } else {
#pragma unroll
    for (int i = 0; i < kChunkElements; ++i) {
      const auto entry = static_cast<float>(group.entries[i]);
      open |= entry == 0 ? 1U << i : 0;
      found |= entry == 0 ? kZero : entry == -INFINITY ? kHidden : entry == lowest ? kLowest : kOther;
    }
  }
  return open;
}

/// For one warp. Turns what was found in each block into the list.
__device__ void list_blocks(std::int32_t* found, std::int32_t* entries, int blocks, bool lowest_hides) {
  int listed = 0;
  for (int first = 0; first < blocks; first += kWarpSize) {
    const int block = first + lane_id();
    const int met = block < blocks ? __ldcg(found + block) : 0;
    const bool has_bias = (met & (lowest_hides ? kOther : kOther | kLowest)) != 0;
    const bool is_visited = has_bias || (met & kZero) != 0;
    const unsigned visited = __ballot_sync(kFullMask, static_cast<int>(is_visited));
    const int index = listed + __popc(visited & ((1U << lane_id()) - 1));
    const BlockKind kind = has_bias ? BlockKind::kBias : met == kZero ? BlockKind::kOpen : BlockKind::kBits;
    if (block < blocks) found[block] = index;
    if (is_visited) entries[index] = 4 * block + static_cast<int>(kind);
    listed += __popc(visited);
  }
  if (lane_id() == 0) found[blocks] = listed;
}

template <class Entry>
__global__ void __launch_bounds__(kMostThreads)
    summarise_strip(const __grid_constant__ Launch launch, Reading reading) {
  __shared__ int has_zero[kMostRows];
  const MaskView& mask = launch.job.mask;
  const MaskSummary& summary = launch.mask;
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  const std::int64_t strip = blockIdx.x;
  const int later_places = summary.places - 1 - static_cast<int>(strip % summary.places);
  const int end =
      launch.job.schedule.queries.tokens - later_places * static_cast<int>(launch.tiling.tile_tokens);
  const int rows = min(summary.rows, end);
  const Entry* origin =
      static_cast<const Entry*>(mask.data) + strip / summary.places / summary.heads * mask.sequence_stride +
      strip / summary.places % summary.heads * mask.head_stride + (end - rows) * mask.query_stride;
  std::int32_t* found_in = summary.before + strip * (summary.blocks + 1);
  for (int block = thread; block < summary.blocks; block += threads) found_in[block] = 0;
  for (int row = thread; row < rows; row += threads) has_zero[row] = 0;
  __syncthreads();

  const int keys = launch.job.schedule.keys.tokens;
  const int row_step = threads / reading.columns;
  for (int warp_key = (thread % reading.columns - lane_id()) * kChunkElements; warp_key < keys;
       warp_key += reading.columns * kChunkElements) {
    const bool is_inside = warp_key + lane_id() * kChunkElements < keys;
    const int key = is_inside ? warp_key + lane_id() * kChunkElements : warp_key;
    const int block = key / reading.block_keys;
    auto* bytes =
        reinterpret_cast<std::uint8_t*>(summary.bits + (strip * summary.blocks + block) * summary.rows) +
        key % reading.block_keys / kChunkElements;
    int found = 0;
    // A real bias is read by the kernel itself, so there is no need to read on here.
    for (int top = thread / reading.columns; top < rows && any_lane((found & kOther) == 0);
         top += kRowsInFlight * row_step) {
      Group<Entry> groups[kRowsInFlight];
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        const int row = min(top + i * row_step, rows - 1);
        groups[i] = load_group(origin + row * mask.query_stride + key * mask.key_stride, keys - key,
                               mask.key_stride, reading.is_aligned);
      }
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        const int row = top + i * row_step;
        if (row >= rows) break;
        const unsigned open = classify(groups[i], reading.lowest, found);
        if (is_inside) bytes[row * sizeof(uint4)] = static_cast<std::uint8_t>(open);
        if (sizeof(Entry) > 1 && any_lane(open != 0) && lane_id() == 0) atomicOr(has_zero + row, 1);
      }
    }
    if (found != 0) atomicOr(found_in + block, found);
  }
  __syncthreads();

  if (warp_id() != 0) return;
  bool lacks_zero = false;
  for (int row = lane_id(); row < rows; row += kWarpSize) lacks_zero |= has_zero[row] == 0;
  list_blocks(found_in, summary.entries + strip * summary.blocks, summary.blocks,
              !any_lane(lacks_zero) && reading.lowest_can_hide);
}

bool lies_in_groups(const MaskView& mask) {
  const std::int64_t bytes = mask.bias_type ? sizeof(uint4) : sizeof(uint2);
  return mask.key_stride == 1 && reinterpret_cast<std::uintptr_t>(mask.data) % bytes == 0 &&
         (mask.sequence_stride | mask.head_stride | mask.query_stride) % kChunkElements == 0;
}

auto kernel_for(const MaskView& mask) {
  if (mask.bias_type) {
    switch (*mask.bias_type) {
      case ElementType::kBFloat16:
        return summarise_strip<__nv_bfloat16>;
      case ElementType::kFloat16:
        return summarise_strip<__half>;
      case ElementType::kFloat32:
        return summarise_strip<float>;
    }
  }
  return summarise_strip<std::uint8_t>;
}

}  // namespace

DeviceBuffer<uint4> summarise_mask(Launch& launch, int block_keys, const GpuQueue& queue) {
  const MaskView& mask = launch.job.mask;
  const auto& [queries, keys, window] = launch.job.schedule;
  if (mask.data == nullptr || keys.tokens == 0) return {};
  const int tile_tokens = launch.tiling.tile_tokens;
  MaskSummary& summary = launch.mask;
  summary = {.blocks = ceil_div(keys.tokens, block_keys),
             .rows = mask.query_stride == 0 ? 1 : std::min(tile_tokens, queries.tokens),
             .places = mask.query_stride == 0 ? 1 : ceil_div(queries.tokens, tile_tokens),
             .heads = mask.head_stride == 0 ? 1 : static_cast<int>(launch.job.q.heads),
             .is_stageable = mask.bias_type == launch.job.type && lies_in_groups(mask) &&
                             keys.tokens % kChunkElements == 0};
  const std::int64_t strips =
      std::int64_t{mask.sequence_stride == 0 ? 1 : queries.sequences} * summary.heads * summary.places;
  const std::int64_t cells = strips * summary.blocks;
  DeviceBuffer<uint4> memory(queue, cells * summary.rows + ceil_div(2 * cells + strips, 4));
  summary.bits = memory.data();
  summary.entries = reinterpret_cast<std::int32_t*>(memory.data() + cells * summary.rows);
  summary.before = summary.entries + cells;

  const auto power_of_two = [](int count, int least, int most) {
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp(count, least, most))));
  };
  const Reading reading{
      .block_keys = block_keys,
      .columns = power_of_two(ceil_div(keys.tokens, kChunkElements), kWarpSize, kMostThreads),
      .is_aligned = lies_in_groups(mask),
      .lowest = mask.bias_type ? -element_traits(*mask.bias_type).largest : 0,
      .lowest_can_hide = window.left < 0 && window.right < 0 && keys.lengths == nullptr};
  const int threads =
      power_of_two(reading.columns * ceil_div(summary.rows, kRowsInFlight), kWarpSize, kMostThreads);
  kernel_for(mask)<<<strips, threads, 0, cuda::stream_of(queue)>>>(launch, reading);
  cuda::check_launch("reading the attention mask");
  return memory;
}

}  // namespace headroom::attention::gpu

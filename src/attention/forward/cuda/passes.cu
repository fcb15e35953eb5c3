// The passes around an attention kernel: joining the partial rows that splits of the keys leave, and padding
// heads.
#include "attention/forward/cuda/bias.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::gpu {
namespace {

constexpr int kWarps = 4;

/// A warp takes one row, and adds its splits in a fixed order.
template <class Element>
__global__ void __launch_bounds__(kWarps* kWarpSize) combine_rows(const __grid_constant__ Launch launch) {
  const Job& job = launch.job;
  const PartialRows& partial = launch.partial;
  const int splits = launch.tiling.splits;
  const int first_part = static_cast<int>(blockIdx.x);
  const int index = static_cast<int>(blockIdx.y) * kWarps + warp_id();
  const Tile tile = find_tile(job.schedule, launch.tiling, launch.tiling.whole_items + first_part);
  const Row row = row_of_tile(launch, tile, index);
  if (!row.exists) return;
  const auto index_in = [&](int split) {
    return std::int64_t{first_part + split * launch.tiling.part_stride} * partial.rows + index;
  };
  float row_max = kNoMax;
  for (int split = lane_id(); split < splits; split += kWarpSize)
    row_max = fmaxf(row_max, partial.max_and_sum[index_in(split)].x);
  row_max = warp_max(row_max);
  const EntryToken at = locate(job.schedule.queries, tile.sequence, row.token);
  Element* out = static_cast<Element*>(job.out.data) + element_offset(job.out, at, row.head);
  for (int column = 4 * lane_id(); column < job.out.dim; column += 4 * kWarpSize) {
    float4 values{};
    float row_sum = 0;
#pragma unroll 8
    for (int split = 0; split < splits; ++split) {
      const float2 own = partial.max_and_sum[index_in(split)];
      const float4 part =
          *reinterpret_cast<const float4*>(partial.out + index_in(split) * job.out.dim + column);
      const float weight = exp2_approx((own.x - row_max) * kLog2E);
      row_sum = fmaf(own.y, weight, row_sum);
      values = {fmaf(part.x, weight, values.x), fmaf(part.y, weight, values.y),
                fmaf(part.z, weight, values.z), fmaf(part.w, weight, values.w)};
    }
    const auto [normaliser, lse] =
        finish_row({row_max, row_sum}, job.sinks == nullptr ? -INFINITY : job.sinks[row.head]);
    const float factor = normaliser * job.dropout.gain;
    *reinterpret_cast<uint2*>(out + column) = {pack<Element>(values.x * factor, values.y * factor),
                                               pack<Element>(values.z * factor, values.w * factor)};
    if (column == 0 && job.lse != nullptr) job.lse[row_index(job, at, row.head)] = lse;
  }
}

constexpr int kCopyThreads = 256;
constexpr std::int64_t kMostCopyBlocks = 1 << 16;

/// A warp takes one head of one token.
__global__ void __launch_bounds__(kCopyThreads) copy_rows(Heads from, HeadsView<void> to) {
  constexpr int kRowsAtOnce = kCopyThreads / kWarpSize;
  for (std::int64_t row = std::int64_t{blockIdx.x} * kRowsAtOnce + warp_id();
       row < to.entries * to.tokens * to.heads; row += std::int64_t{gridDim.x} * kRowsAtOnce) {
    const std::int64_t token = row / to.heads;
    const EntryToken at{static_cast<int>(token / to.tokens), static_cast<int>(token % to.tokens)};
    const auto* source =
        static_cast<const std::uint16_t*>(from.data) + element_offset(from, at, row % to.heads);
    auto* target = static_cast<std::uint16_t*>(to.data) + element_offset(to, at, row % to.heads);
    for (int column = lane_id(); column < to.dim; column += kWarpSize)
      target[column] = column < from.dim ? source[column] : 0;
  }
}

}  // namespace

void combine_splits(const Launch& launch, const GpuQueue& queue) {
  const auto kernel =
      with_gpu_element(launch.job.type, []<class Element>(Element) { return combine_rows<Element>; });
  const dim3 blocks(launch.tiling.split_items(), ceil_div(launch.partial.rows, kWarps));
  kernel<<<blocks, kWarps * kWarpSize, 0, cuda::stream_of(queue)>>>(launch);
  cuda::check_launch("joining the splits of attention");
}

void copy_heads(const Heads& from, const HeadsView<void>& to, const GpuQueue& queue) {
  const std::int64_t rows = to.entries * to.tokens * to.heads;
  if (rows == 0) return;
  const std::int64_t blocks = std::min(ceil_div(rows, kCopyThreads / kWarpSize), kMostCopyBlocks);
  copy_rows<<<blocks, kCopyThreads, 0, cuda::stream_of(queue)>>>(from, to);
  cuda::check_launch("padding a tensor");
}

}  // namespace headroom::attention::gpu

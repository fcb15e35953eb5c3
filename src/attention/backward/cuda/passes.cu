// The small kernels after those of a backward pass: joining the splits of dK and dV, and the sinks'
// gradients.
#include "attention/backward/cuda/launch.hpp"
#include "device/mma.cuh"
#include "device/warp.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::gpu::backward {
namespace {

using namespace device;

constexpr int kJoinWarps = 8;
constexpr int kSinkThreads = kWarpSize * kWarpSize;

/// A warp takes one row, and adds its splits in a fixed order.
template <class Element>
__global__ void __launch_bounds__(kJoinWarps* kWarpSize)
    join_key_rows(const __grid_constant__ Launch launch) {
  const BackwardJob& job = launch.job;
  const Tiling& tiling = launch.plan.tiling;
  const Tile tile = find_rows<Side::kKeys>(launch.plan, static_cast<int>(blockIdx.x));
  const int row = static_cast<int>(blockIdx.y) * kJoinWarps + warp_id();
  if (row >= tile.tokens.size()) return;
  const EntryToken at = locate(job.schedule.keys, tile.sequence, tile.tokens.begin + row);
  for (int element = 4 * lane_id(); element < job.k.dim + job.v.dim; element += 4 * kWarpSize) {
    float4 sum{};
#pragma unroll 4
    for (int split = 0; split < tiling.splits; ++split) {
      const auto part = *reinterpret_cast<const float4*>(
          launch.partial_row(tile.part + split * tiling.part_stride, row) + element);
      sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    }
    const bool is_key = element < job.k.dim;
    const HeadsView<void>& view = is_key ? job.dk : job.dv;
    const float factor = is_key ? job.scores.scale : job.dropout.gain;
    Element* target = static_cast<Element*>(view.data) + element_offset(view, at, tile.key_head) + element -
                      (is_key ? 0 : job.k.dim);
    *reinterpret_cast<uint2*>(target) = {pack<Element>(sum.x * factor, sum.y * factor),
                                         pack<Element>(sum.z * factor, sum.w * factor)};
  }
}

/// A thread block takes one head. A sink's value is zero, and so the gradient of its weight is too.
__global__ void __launch_bounds__(kSinkThreads) sum_sinks(const __grid_constant__ Launch launch) {
  __shared__ float of_warps[kWarpSize];
  const BackwardJob& job = launch.job;
  const std::int64_t rows = job.q.entries * job.q.tokens;
  const float sink = job.sinks[blockIdx.x];
  float sum = 0;
  if (sink != -INFINITY) {
#pragma unroll 4
    for (std::int64_t row = blockIdx.x * rows + threadIdx.x; row < (blockIdx.x + 1) * rows;
         row += kSinkThreads)
      sum -= expf(sink - job.lse[row]) * launch.stats[row].delta;
  }
  sum = warp_sum(sum);
  if (lane_id() == 0) of_warps[warp_id()] = sum;
  __syncthreads();
  sum = warp_sum(of_warps[lane_id()]);
  if (threadIdx.x == 0) job.d_sinks[blockIdx.x] = sum;
}

}  // namespace

void join_key_splits(const Launch& launch, const GpuQueue& queue) {
  const auto kernel =
      with_gpu_element(launch.job.type, []<class Element>(Element) { return join_key_rows<Element>; });
  const Tiling& tiling = launch.plan.tiling;
  const dim3 blocks(tiling.split_items(), tiling.tile_tokens / kJoinWarps);
  kernel<<<blocks, kJoinWarps * kWarpSize, 0, cuda::stream_of(queue)>>>(launch);
  cuda::check_launch("joining the splits of attention's gradients");
}

void sum_sink_gradients(const Launch& launch, const GpuQueue& queue) {
  sum_sinks<<<launch.job.q.heads, kSinkThreads, 0, cuda::stream_of(queue)>>>(launch);
  cuda::check_launch("the gradients of attention's sinks");
}

}  // namespace headroom::attention::gpu::backward

// The gradient of a bias. A thread block owns a patch of it, and takes the scores and dP again for each
// sequence and head that shares the patch, so that nothing is added atomically or stored in between.
#include <climits>

#include "attention/backward/cuda/sm80/operands.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::gpu::backward::portable {
namespace {

constexpr int kPatchQueries = 64;
constexpr int kPatchKeys = 32;
constexpr int kPatchThreads = kPatchQueries / kWarpRows * kWarpSize;

using PatchSums = float[kPatchKeys / 2];

/// Adds the gradients of one tile's scores for a run of blocks.
template <class Element, int kDim>
__device__ __forceinline__ void add_tile(const Launch& launch, const Tile& tile, int head, Span keys,
                                         std::uint32_t shared, PatchSums& sums) {
  using Loader = TokenLoader<Element, kDim, kPatchThreads>;
  const BackwardJob& job = launch.job;
  const Reach reach = reach_of(launch.plan, tile, tile.tokens);
  const Span seen = intersection(reach.any, keys);
  if (seen.size() <= 0) return;
  const auto rows_at = [&](int operand) { return shared + offset_of<kDim>(operand * kPatchQueries, 0); };
  const auto columns_at = [&](int operand) { return rows_at(2) + offset_of<kDim>(operand * kPatchKeys, 0); };
  WarpScores<Side::kQueries, kPatchKeys, true> scores(launch, tile, tile.tokens.begin + warp_id() * kWarpRows,
                                                      reach);
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    if (const int token = scores.token_of(which); scores.exists(token))
      scores.stats[which] = launch.stats[row_index(job, {tile.sequence, token}, head)];
  }
  const int first_key = seen.begin / kPatchKeys * kPatchKeys;
#pragma unroll 1
  for (int key = first_key; key < seen.end; key += kPatchKeys) {
    const Block block{key, intersection({key, key + kPatchKeys}, seen), head};
    __syncthreads();
#pragma unroll 1
    for (int operand = 0; operand < 2; ++operand) {
      if (key == first_key)
        Loader::template copy<kPatchQueries>(launch.rows<Side::kQueries>(operand),
                                             {tile.sequence, tile.tokens.begin}, head, tile.tokens,
                                             rows_at(operand));
      Loader::template copy<kPatchKeys>(launch.columns<Side::kQueries>(operand), {tile.sequence, key},
                                        head / job.group, block.columns, columns_at(operand));
    }
    await_copies();
    float products[2][1][kPatchKeys / 2] = {};
#pragma unroll
    for (int operand = 0; operand < 2; ++operand) {
      const std::uint32_t rows = rows_at(operand) + offset_of<kDim>(warp_id() * kWarpRows, 0);
      multiply_columns<Element, kDim>(rows, columns_at(operand), products[operand]);
    }
    scores.template weigh_and_differentiate<false>(block, kVisits | kHasEdge | kHasBias, NoColumnStats{},
                                                   products[0][0], products[1][0]);
#pragma unroll
    for (int i = 0; i < kPatchKeys / 2; ++i) sums[i] += products[1][0][i];
  }
}

/// Through shared memory, where the axes that the gradient sums are folded in a fixed order.
__device__ void store_patch(const BackwardJob& job, const PatchSums& sums, std::int64_t corner, Span queries,
                            Span keys, float* patch) {
  constexpr int kPitch = kPatchKeys + 1;
  const BiasGradient& bias = job.d_bias;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kPatchKeys / 2; ++i)
    patch[thread_row(warp_id() * kWarpRows, row_of_entry(i)) * kPitch + column_of_entry(i)] = sums[i];
  __syncthreads();
  const int rows = bias.query_stride == 0 ? 1 : queries.size();
  const int columns = bias.key_stride == 0 ? 1 : keys.size();
  for (int entry = static_cast<int>(threadIdx.x); entry < rows * kPatchKeys; entry += kPatchThreads) {
    const int row = entry / kPatchKeys;
    const int column = entry % kPatchKeys;
    if (column >= columns) continue;
    const Span own_rows = summed_over(bias.query_stride, {row, row + 1}, kPatchQueries);
    const Span own_columns = summed_over(bias.key_stride, {column, column + 1}, kPatchKeys);
    float sum = 0;
    for (int i = own_rows.begin; i < own_rows.end; ++i) {
      for (int j = own_columns.begin; j < own_columns.end; ++j) sum += patch[i * kPitch + j];
    }
    const std::int64_t offset = corner + bias_offset(bias, 0, 0, row, column);
    with_bias(job.mask, [&]<class Entry>(const Entry* /*bias*/) {
      static_cast<Entry*>(bias.data)[offset] = static_cast<Entry>(sum);
    });
  }
}

template <class Element, int kDim>
__global__ void __launch_bounds__(kPatchThreads)
    sum_bias_patches(const __grid_constant__ Launch launch, std::int64_t patches) {
  extern __shared__ uint4 shared[];
  const BackwardJob& job = launch.job;
  const BiasGradient& bias = job.d_bias;
  const BiasExtents size = extents_of_bias(job);
  const int across = ceil_div(size.keys, kPatchKeys);
  const int down = ceil_div(size.queries, kPatchQueries);
#pragma unroll 1
  for (std::int64_t patch = blockIdx.x; patch < patches; patch += gridDim.x) {
    const int key = static_cast<int>(patch % across) * kPatchKeys;
    const int query = static_cast<int>(patch / across % down) * kPatchQueries;
    const auto head = static_cast<int>(patch / across / down % size.heads);
    const auto sequence = static_cast<int>(patch / across / down / size.heads);
    const Span sequences = summed_over(bias.sequence_stride, {sequence, sequence + 1}, job.q.entries);
    const Span heads = summed_over(bias.head_stride, {head, head + 1}, job.q.heads);
    const Span queries = summed_over(bias.query_stride, {query, query + kPatchQueries}, job.q.tokens);
    const Span keys = summed_over(bias.key_stride, {key, key + kPatchKeys}, job.k.tokens);
    PatchSums sums = {};
    for (int own_sequence = sequences.begin; own_sequence < sequences.end; ++own_sequence) {
      for (int own_head = heads.begin; own_head < heads.end; ++own_head) {
        for (int first = queries.begin; first < queries.end; first += kPatchQueries) {
          const Tile tile{.sequence = own_sequence,
                          .tokens = intersection({first, first + kPatchQueries}, queries)};
          add_tile<Element, kDim>(launch, tile, own_head, keys, shared_address(shared), sums);
        }
      }
    }
    store_patch(job, sums, bias_offset(bias, sequence, head, query, key), queries, keys,
                reinterpret_cast<float*>(shared));
  }
}

template <class Element, int kDim>
void start_patches(const Launch& launch, const GpuQueue& queue) {
  constexpr int kBytes = offset_of<kDim>(2 * (kPatchQueries + kPatchKeys), 0);
  static_assert(kBytes <= 99 * 1024);
  const auto [sequences, heads, queries, keys] = extents_of_bias(launch.job);
  const std::int64_t patches =
      std::int64_t{sequences} * heads * ceil_div(queries, kPatchQueries) * ceil_div(keys, kPatchKeys);
  const auto kernel = sum_bias_patches<Element, kDim>;
  cuda::allow_shared_bytes(reinterpret_cast<const void*>(kernel), kBytes);
  kernel<<<std::min<std::int64_t>(patches, INT_MAX), kPatchThreads, kBytes, cuda::stream_of(queue)>>>(
      launch, patches);
  cuda::check_launch("the gradient of attention's bias");
}

}  // namespace
}  // namespace headroom::attention::gpu::backward::portable

void headroom::attention::gpu::backward::sum_bias_gradient(const Launch& launch, const GpuQueue& queue) {
  with_gpu_element(launch.job.type, [&]<class Element>(Element) {
    const std::int64_t dim = std::max(launch.job.q.dim, launch.job.v.dim);
    if (dim <= 64) return portable::start_patches<Element, 64>(launch, queue);
    return dim <= 128 ? portable::start_patches<Element, 128>(launch, queue)
                      : portable::start_patches<Element, 256>(launch, queue);
  });
}

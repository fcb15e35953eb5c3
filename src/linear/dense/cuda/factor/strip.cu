#include "linear/dense/cuda/factor/strip.hpp"

#include "linear/dense/cuda/factor/strip.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kTileQuads = kTile / 4;
static_assert(kTileQuads == kWarpSize, "a warp moves one row of a tile");

__device__ float4& quad_at(Rows rows, Index row, int quad) {
  return reinterpret_cast<float4*>(rows.data + row * rows.row_stride)[quad];
}

// Repeats the strip's swaps in one tile of the panel, apart from the strip itself. Lane c holds the move at
// top row c. The new top rows are left in shared memory too.
template <int kColumns>
__device__ void swap_in_tile(StripShared<kColumns>& shared, Rows rows, int first, int tile, RowMove move) {
  constexpr int kSteps = ceil_div(kColumns, kStripWarps);
  const int warp = static_cast<int>(threadIdx.x) / kWarpSize;
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  const int quad = tile * kTileQuads + lane;
  const bool outside = 4 * quad < first || 4 * quad >= first + kColumns;
  float4 rising[kSteps] = {};
  float4 sinking[kSteps] = {};
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int row = warp + step * kStripWarps;
    const int source = __shfl_sync(~0U, move.source, row);
    if (row >= kColumns || !outside) continue;
    rising[step] = quad_at(rows, source, quad);
    sinking[step] = quad_at(rows, row, quad);
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int row = warp + step * kStripWarps;
    const int destination = __shfl_sync(~0U, move.destination, row);
    if (row >= kColumns || !outside) continue;
    quad_at(rows, row, quad) = rising[step];
    if (destination >= kColumns) quad_at(rows, destination, quad) = sinking[step];
    if (tile == first / kTile) shared.tail.pivot_rows[row][lane] = rising[step];
  }
}

// By one warp.
template <int kColumns>
__device__ void swap_origins(int* origins, RowMove move) {
  const int row = static_cast<int>(threadIdx.x) % kWarpSize;
  const int rising = row < kColumns ? origins[move.source] : 0;
  const int sinking = row < kColumns ? origins[row] : 0;
  __syncwarp();
  if (row >= kColumns) return;
  origins[row] = rising;
  if (move.destination >= kColumns) origins[move.destination] = sinking;
}

// Turns the pivot rows, to the right of the strip in its tile, into rows of U. A thread owns a column.
template <int kColumns>
__device__ void solve_pivot_rows(StripShared<kColumns>& shared, Rows rows, int first) {
  for (int i = static_cast<int>(threadIdx.x); i < kColumns * kColumns; i += kStripThreads) {
    shared.tail.lower[i / kColumns][i % kColumns] = __ldcg(&rows(i / kColumns, first + i % kColumns));
  }
  __syncthreads();
  const int column = first % kTile + kColumns + static_cast<int>(threadIdx.x);
  if (column >= kTile) return;
  float x[kColumns];
#pragma unroll
  for (int i = 0; i < kColumns; ++i) {
    x[i] = reinterpret_cast<const float*>(shared.tail.pivot_rows[i])[column];
#pragma unroll
    for (int k = 0; k < i; ++k) x[i] = fmaf(-shared.tail.lower[i][k], x[k], x[i]);
    rows(i, first / kTile * kTile + column) = x[i];
  }
}

// `rows` are the panel's, from the strip's diagonal down.
template <int kRowsEach, int kColumns>
__global__ void __launch_bounds__(kStripThreads, 1) strip_kernel(Rows rows, int first, int* origins) {
#if __CUDA_ARCH__ == 900
  if (rows.rows == 0) return;
  extern __shared__ float4 memory[];
  auto& shared = *reinterpret_cast<StripShared<kColumns>*>(memory);
  if (threadIdx.x < 2) {
    shared.mailboxes[threadIdx.x].init(1);
    device::fence_mbarrier_init();
  }
  __syncwarp();
  device::cluster_arrive();
  Strip<kRowsEach, kColumns> strip(shared, columns_of(rows, first, kColumns));
  strip.load();
  device::cluster_wait();
#pragma unroll 1
  for (int column = 0; column < kColumns; ++column) strip.eliminate(column);
  strip.store();
  device::cluster_arrive();

  __syncthreads();
  const RowMove move = move_at(static_cast<int>(threadIdx.x) % kColumns, shared.pivots, kColumns);
  const int blocks = static_cast<int>(gridDim.x);
  for (int tile = static_cast<int>(blockIdx.x); tile < rows.columns / kTile; tile += blocks) {
    swap_in_tile(shared, rows, first, tile, move);
  }
  const int solving_block = first / kTile % blocks;
  if (blockIdx.x == (solving_block + 1) % blocks && threadIdx.x < kWarpSize)
    swap_origins<kColumns>(origins, move);
  __syncwarp();
  device::cluster_wait();
  if (blockIdx.x == solving_block) solve_pivot_rows(shared, rows, first);
#else
  __trap();
#endif
}

constexpr int kUpdateThreads = 256;
constexpr int kUpdateRowsEach = 8;
constexpr int kUpdateRows = kUpdateRowsEach * kUpdateThreads / kWarpSize;

// The rank-kColumns update of the rest of the tile. `rows` start at the strip's diagonal; a warp owns eight
// of them, and a lane four columns.
template <int kColumns>
__global__ void __launch_bounds__(kUpdateThreads) update_tile_kernel(Rows rows) {
  constexpr int kQuads = kColumns / 4;
  __shared__ float4 upper[kColumns][kTileQuads];
  __shared__ float4 lower[kUpdateRows][kQuads];
  const int warp = static_cast<int>(threadIdx.x) / kWarpSize;
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  const Index top = kColumns + Index{blockIdx.x} * kUpdateRows;
  const Index own = top + warp * kUpdateRowsEach;
  const bool active = 4 * (kQuads + lane) < rows.columns;
  float4 sums[kUpdateRowsEach];
#pragma unroll
  for (int r = 0; r < kUpdateRowsEach; ++r) {
    sums[r] = active && own + r < rows.rows ? quad_at(rows, own + r, kQuads + lane) : float4{};
  }
#pragma unroll
  for (int step = 0; step < kColumns * kWarpSize / kUpdateThreads; ++step) {
    const int k = warp + step * kUpdateThreads / kWarpSize;
    upper[k][lane] = active ? quad_at(rows, k, kQuads + lane) : float4{};
  }
#pragma unroll
  for (int step = 0; step < ceil_div(kUpdateRows * kQuads, kUpdateThreads); ++step) {
    const int i = static_cast<int>(threadIdx.x) + step * kUpdateThreads;
    if (i >= kUpdateRows * kQuads) break;
    lower[i / kQuads][i % kQuads] =
        top + i / kQuads < rows.rows ? quad_at(rows, top + i / kQuads, i % kQuads) : float4{};
  }
  __syncthreads();
#pragma unroll 8
  for (int k = 0; k < kColumns; ++k) {
    const float4 u = upper[k][lane];
#pragma unroll
    for (int r = 0; r < kUpdateRowsEach; ++r) {
      const float l = -reinterpret_cast<const float*>(lower[warp * kUpdateRowsEach + r])[k];
      sums[r] = {fmaf(l, u.x, sums[r].x), fmaf(l, u.y, sums[r].y), fmaf(l, u.z, sums[r].z),
                 fmaf(l, u.w, sums[r].w)};
    }
  }
#pragma unroll
  for (int r = 0; r < kUpdateRowsEach; ++r) {
    if (active && own + r < rows.rows) quad_at(rows, own + r, kQuads + lane) = sums[r];
  }
}

template <int kRowsEach, int kColumns>
struct Variant {
  static constexpr auto kKernel = strip_kernel<kRowsEach, kColumns>;
  static constexpr int kSharedBytes = sizeof(StripShared<kColumns>);

  static cudaLaunchConfig_t configuration(const GpuQueue& queue, unsigned blocks,
                                          cudaLaunchAttribute& cluster) {
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {blocks, 1, 1};
    return {blocks, kStripThreads, kSharedBytes, cuda::stream_of(queue), &cluster, 1};
  }

  static bool prepare(const GpuQueue& queue, int blocks) {
    cuda::check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes),
                "preparing the panel");
    cuda::check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
                "preparing the panel");
    cudaLaunchAttribute cluster{};
    const auto launch = configuration(queue, blocks, cluster);
    int clusters = 0;
    // The query may answer for the whole GPU, so an empty launch has the last word on a lane.
    const bool fits = cudaOccupancyMaxActiveClusters(&clusters, kKernel, &launch) == cudaSuccess &&
                      clusters > 0 && cudaLaunchKernelEx(&launch, kKernel, Rows{}, 0, nullptr) == cudaSuccess;
    cudaGetLastError();
    return fits;
  }

  static void launch(const GpuQueue& queue, int blocks, Rows panel, int first, int* origins) {
    const Rows rows = part(panel, first, 0, panel.rows - first, panel.columns);
    cudaLaunchAttribute cluster{};
    const auto launch = configuration(queue, blocks, cluster);
    cuda::check(cudaLaunchKernelEx(&launch, kKernel, rows, first, origins + first), "pivoting");
    const int width = kTile - first % kTile;
    if (width == kColumns) return;
    update_tile_kernel<kColumns>
        <<<ceil_div(rows.rows - kColumns, kUpdateRows), kUpdateThreads, 0, launch.stream>>>(
            columns_of(rows, first, width));
    cuda::check_launch("updating the panel");
  }
};

}  // namespace

bool has_strip_kernels(int device) {
  if (!allows_hopper_kernels(device)) return false;
  // Every Hopper card gets the same code.
  static const bool has_body = [&] {
    const cuda::DeviceScope scope(device);
    return cuda::attributes_of(strip_kernel<1, 32>).ptxVersion == 90;
  }();
  return has_body;
}

int strip_cluster_blocks(const GpuQueue& queue) {
  if (!has_strip_kernels(queue.device)) return 0;
  for (int blocks = kMostClusterBlocks; blocks >= 2; blocks /= 2) {
    if (blocks <= queue.sm_count && Variant<1, 32>::prepare(queue, blocks) &&
        Variant<2, 32>::prepare(queue, blocks) && Variant<4, 16>::prepare(queue, blocks) &&
        Variant<8, 8>::prepare(queue, blocks)) {
      return blocks;
    }
  }
  return 0;
}

void factor_strip(const GpuQueue& queue, int cluster_blocks, StripShape shape, Rows panel, int first,
                  int* origins) {
  switch (shape.rows_each) {
    case 1:
      return Variant<1, 32>::launch(queue, cluster_blocks, panel, first, origins);
    case 2:
      return Variant<2, 32>::launch(queue, cluster_blocks, panel, first, origins);
    case 4:
      return Variant<4, 16>::launch(queue, cluster_blocks, panel, first, origins);
    default:
      return Variant<8, 8>::launch(queue, cluster_blocks, panel, first, origins);
  }
}

}  // namespace headroom::linear::gpu

#include "linear/dense/cuda/factor/strip.hpp"

#include "linear/dense/cuda/factor/strip.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kTileVectors = kTile / 4;
static_assert(kTileVectors == kWarpSize, "a warp moves one row of a tile");

template <class T>
__device__ Vec4<T>& vector_at(Rows<T> rows, Index row, int vector) {
  return reinterpret_cast<Vec4<T>*>(rows.data + row * rows.row_stride)[vector];
}

// Repeats the strip's swaps in one tile of the panel, apart from the strip itself. Warp lane c holds the
// move of top row c. The new top rows are left in shared memory too.
template <class T, int kColumns>
__device__ void swap_in_tile(StripShared<T, kColumns>& shared, Rows<T> rows, int first, int tile,
                             RowMove move) {
  constexpr int kSteps = ceil_div(kColumns, kStripWarps);
  const int warp = static_cast<int>(threadIdx.x) / kWarpSize;
  const int warp_lane = static_cast<int>(threadIdx.x) % kWarpSize;
  const int vector = tile * kTileVectors + warp_lane;
  const bool outside = 4 * vector < first || 4 * vector >= first + kColumns;
  Vec4<T> to_top[kSteps] = {};
  Vec4<T> from_top[kSteps] = {};
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int row = warp + step * kStripWarps;
    const int source = __shfl_sync(~0U, move.source, row);
    if (row >= kColumns || !outside) continue;
    to_top[step] = vector_at(rows, source, vector);
    from_top[step] = vector_at(rows, row, vector);
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int row = warp + step * kStripWarps;
    const int destination = __shfl_sync(~0U, move.destination, row);
    if (row >= kColumns || !outside) continue;
    vector_at(rows, row, vector) = to_top[step];
    if (destination >= kColumns) vector_at(rows, destination, vector) = from_top[step];
    if (tile == first / kTile) shared.tail.pivot_rows[row][warp_lane] = to_top[step];
  }
}

// One warp calls this.
template <int kColumns>
__device__ void swap_origins(int* origins, RowMove move) {
  const int row = static_cast<int>(threadIdx.x) % kWarpSize;
  const int to_top = row < kColumns ? origins[move.source] : 0;
  const int from_top = row < kColumns ? origins[row] : 0;
  __syncwarp();
  if (row >= kColumns) return;
  origins[row] = to_top;
  if (move.destination >= kColumns) origins[move.destination] = from_top;
}

// Turns the pivot rows, to the right of the strip in its tile, into rows of U. A thread owns a column.
template <class T, int kColumns>
__device__ void solve_pivot_rows(StripShared<T, kColumns>& shared, Rows<T> rows, int first) {
  for (int i = static_cast<int>(threadIdx.x); i < kColumns * kColumns; i += kStripThreads) {
    using Bits = std::conditional_t<sizeof(T) == sizeof(float), float, float2>;
    reinterpret_cast<Bits&>(shared.tail.lower[i / kColumns][i % kColumns]) =
        __ldcg(reinterpret_cast<const Bits*>(&rows(i / kColumns, first + i % kColumns)));
  }
  __syncthreads();
  const int column = first % kTile + kColumns + static_cast<int>(threadIdx.x);
  if (column >= kTile) return;
  T x[kColumns];
#pragma unroll
  for (int i = 0; i < kColumns; ++i) {
    x[i] = reinterpret_cast<const T*>(shared.tail.pivot_rows[i])[column];
#pragma unroll
    for (int k = 0; k < i; ++k) x[i] = multiply_add(-shared.tail.lower[i][k], x[k], x[i]);
    rows(i, first / kTile * kTile + column) = x[i];
  }
}

// `rows` are the panel's, from the strip's diagonal down.
template <class T, int kRowsEach, int kColumns>
__global__ void __launch_bounds__(kStripThreads, 1) strip_kernel(Rows<T> rows, int first, int* origins) {
#if __CUDA_ARCH__ == 900
  if (rows.rows == 0) return;
  extern __shared__ float4 memory[];
  auto& shared = *reinterpret_cast<StripShared<T, kColumns>*>(memory);
  if (threadIdx.x < 2) {
    shared.barriers[threadIdx.x].init(1);
    device::fence_mbarrier_init();
  }
  __syncwarp();
  device::cluster_arrive();
  Strip<T, kRowsEach, kColumns> strip(shared, columns_of(rows, first, kColumns));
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
constexpr int kUpdateVectors = 8;
constexpr int kUpdateRowsEach = 4;
constexpr int kUpdateRowStep = kUpdateThreads / kUpdateVectors;
constexpr int kUpdateRows = kUpdateRowsEach * kUpdateRowStep;

// The rank-kColumns update of the rest of the tile. `rows` start at the strip's diagonal. A block takes 128
// rows of 32 columns, and a thread four rows of four.
template <class T, int kColumns>
__global__ void __launch_bounds__(kUpdateThreads, 2) update_tile_kernel(Rows<T> rows) {
  constexpr int kVectors = kColumns / 4;
  __shared__ Vec4<T> upper[kColumns][kUpdateVectors];
  __shared__ Vec4<T> lower[kUpdateRows][kVectors + 1];
  const auto thread = static_cast<int>(threadIdx.x);
  const int own_row = thread / kUpdateVectors;
  const int vector = kVectors + static_cast<int>(blockIdx.x) * kUpdateVectors + thread % kUpdateVectors;
  const Index top = kColumns + Index{blockIdx.y} * kUpdateRows;
  const bool active = 4 * vector < rows.columns;
  const auto row_of = [&](int r) { return top + own_row + r * kUpdateRowStep; };
  Vec4<T> sums[kUpdateRowsEach];
#pragma unroll
  for (int r = 0; r < kUpdateRowsEach; ++r)
    sums[r] = active && row_of(r) < rows.rows ? vector_at(rows, row_of(r), vector) : Vec4<T>{};
  if (own_row < kColumns)
    upper[own_row][thread % kUpdateVectors] = active ? vector_at(rows, own_row, vector) : Vec4<T>{};
#pragma unroll
  for (int step = 0; step < ceil_div(kUpdateRows * kVectors, kUpdateThreads); ++step) {
    const int i = thread + step * kUpdateThreads;
    if (i >= kUpdateRows * kVectors) break;
    lower[i / kVectors][i % kVectors] =
        top + i / kVectors < rows.rows ? vector_at(rows, top + i / kVectors, i % kVectors) : Vec4<T>{};
  }
  __syncthreads();
#pragma unroll 4
  for (int k = 0; k < kColumns; ++k) {
    const Vec4<T> u = upper[k][thread % kUpdateVectors];
#pragma unroll
    for (int r = 0; r < kUpdateRowsEach; ++r) {
      const T l = -reinterpret_cast<const T*>(lower[own_row + r * kUpdateRowStep])[k];
      sums[r] = {multiply_add(l, u.x, sums[r].x), multiply_add(l, u.y, sums[r].y),
                 multiply_add(l, u.z, sums[r].z), multiply_add(l, u.w, sums[r].w)};
    }
  }
#pragma unroll
  for (int r = 0; r < kUpdateRowsEach; ++r) {
    if (active && row_of(r) < rows.rows) vector_at(rows, row_of(r), vector) = sums[r];
  }
}

template <class T, int kRowsEach>
struct Variant {
  static constexpr int kColumns = strip_columns(kRowsEach, sizeof(T));
  static constexpr auto kKernel = strip_kernel<T, kRowsEach, kColumns>;
  static constexpr int kSharedBytes = sizeof(StripShared<T, kColumns>);

  static cudaLaunchConfig_t configuration(const GpuQueue& queue, unsigned blocks,
                                          cudaLaunchAttribute& cluster) {
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {blocks, 1, 1};
    return {blocks, kStripThreads, kSharedBytes, cuda::stream_of(queue), &cluster, 1};
  }

  static void prepare() {
    cuda::check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes),
                "preparing the panel");
    cuda::check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
                "preparing the panel");
  }

  static bool fits(const GpuQueue& queue, int blocks) {
    prepare();
    cudaLaunchAttribute cluster{};
    const auto launch = configuration(queue, blocks, cluster);
    int clusters = 0;
    // The query may answer for the whole GPU, so only an empty launch shows whether a lane has room.
    const bool has_room = cudaOccupancyMaxActiveClusters(&clusters, kKernel, &launch) == cudaSuccess &&
                          clusters > 0 &&
                          cudaLaunchKernelEx(&launch, kKernel, Rows<T>{}, 0, nullptr) == cudaSuccess;
    cudaGetLastError();
    return has_room;
  }

  static void launch(const GpuQueue& queue, int blocks, Rows<T> panel, int first, int* origins) {
    const Rows<T> rows = part(panel, first, 0, panel.rows - first, panel.columns);
    prepare();
    cudaLaunchAttribute cluster{};
    const auto launch = configuration(queue, blocks, cluster);
    cuda::check(cudaLaunchKernelEx(&launch, kKernel, rows, first, origins + first), "pivoting");
    const int width = kTile - first % kTile;
    if (width == kColumns) return;
    const dim3 grid(ceil_div(width - kColumns, 4 * kUpdateVectors),
                    ceil_div(rows.rows - kColumns, kUpdateRows));
    update_tile_kernel<T, kColumns>
        <<<grid, kUpdateThreads, 0, launch.stream>>>(columns_of(rows, first, width));
    cuda::check_launch("updating the panel");
  }
};

}  // namespace

bool has_strip_kernels(int device) {
  if (!allows_hopper_kernels(device)) return false;
  // Every Hopper card gets the same code.
  static const bool has_body = [&] {
    const cuda::DeviceScope scope(device);
    return cuda::attributes_of(strip_kernel<float, 1, 32>).ptxVersion == 90;
  }();
  return has_body;
}

// Every variant fills an SM, so one speaks for all.
int strip_cluster_blocks(const GpuQueue& queue) {
  if (!has_strip_kernels(queue.device)) return 0;
  for (int blocks = kMostClusterBlocks; blocks >= 2; blocks /= 2) {
    if (blocks <= queue.sm_count && Variant<double, 1>::fits(queue, blocks)) return blocks;
  }
  return 0;
}

template <class T>
void factor_strip(const GpuQueue& queue, int cluster_blocks, StripShape shape, Rows<T> panel, int first,
                  int* origins) {
  switch (shape.rows_each) {
    case 1:
      return Variant<T, 1>::launch(queue, cluster_blocks, panel, first, origins);
    case 2:
      return Variant<T, 2>::launch(queue, cluster_blocks, panel, first, origins);
    case 4:
      return Variant<T, 4>::launch(queue, cluster_blocks, panel, first, origins);
    default:
      return Variant<T, 8>::launch(queue, cluster_blocks, panel, first, origins);
  }
}

template void factor_strip(const GpuQueue&, int, StripShape, Rows<float>, int, int*);
template void factor_strip(const GpuQueue&, int, StripShape, Rows<double>, int, int*);
template void factor_strip(const GpuQueue&, int, StripShape, Rows<ComplexFloat>, int, int*);

}  // namespace headroom::linear::gpu

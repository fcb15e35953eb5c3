#include "linear/dense/cuda/factor/swaps.hpp"

#include "linear/dense/cuda/scalar.cuh"
#include "runtime/cuda/calls.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kPatch = 8;

__device__ Index own_index() { return Index{blockIdx.x} * kThreads + threadIdx.x; }

__global__ void iota_kernel(int* values, Index count) {
  if (const Index i = own_index(); i < count) values[i] = static_cast<int>(i);
}

// A lower row that becomes a pivot row is always replaced by one of the top rows. So this launch writes only
// lower rows and the scratch, the next only top rows, and all rows move in parallel.
template <class Word>
__global__ void stage_pivot_rows(MatrixView<Word> rows, const int* origins, Word* staged) {
  const Index column = own_index();
  const int source = origins[blockIdx.y];
  if (column >= rows.columns || source == blockIdx.y) return;
  const Word pivot_entry = rows(source, column);
  if (source >= gridDim.y) rows(source, column) = rows(origins[source], column);
  staged[blockIdx.y * rows.columns + column] = pivot_entry;
}

template <class Word>
__global__ void store_pivot_rows(MatrixView<Word> rows, const int* origins, const Word* staged) {
  const Index column = own_index();
  if (column >= rows.columns || origins[blockIdx.y] == blockIdx.y) return;
  rows(blockIdx.y, column) = staged[blockIdx.y * rows.columns + column];
}

template <class Word>
void permute(cudaStream_t stream, MatrixView<Word> rows, const int* origins, Index width, void* scratch) {
  if (rows.columns == 0) return;
  const dim3 grid(ceil_div(rows.columns, kThreads), width);
  stage_pivot_rows<<<grid, kThreads, 0, stream>>>(rows, origins, static_cast<Word*>(scratch));
  store_pivot_rows<<<grid, kThreads, 0, stream>>>(rows, origins, static_cast<const Word*>(scratch));
  cuda::check_launch("swapping rows");
}

template <class T>
__device__ void swap_in_column(T* column, Index stride, const int* pivots) {
  for (int i = 0; i < kTile; ++i) {
    const T top = column[i * stride];
    column[i * stride] = column[(pivots[i] - 1) * stride];
    column[(pivots[i] - 1) * stride] = top;
  }
}

template <class T>
__global__ void swap_beside_tile_kernel(Rows<T> rows, int first, const int* pivots, int* origins) {
  const Index column = own_index();
  if (column == first) swap_in_column(origins, 1, pivots);
  if (column < rows.columns && column / kTile != first / kTile)
    swap_in_column(&rows(0, column), rows.row_stride, pivots);
}

template <class T>
__global__ void find_first_row(Rows<T> rows, unsigned* first) {
  bool has_entry = false;
  for (Index j = threadIdx.x; j < rows.columns; j += kThreads)
    has_entry |= pivot_key(rows(blockIdx.x, j)) != 0;
  if (__syncthreads_or(has_entry ? 1 : 0) != 0 && threadIdx.x == 0) atomicMin(first, blockIdx.x);
}

/// A thread's entry. Where the factors' side is row-major, a warp takes a patch that fills the sectors of
/// both.
template <class T>
__device__ int2 own_entry(const MatrixView<T>& matrix) {
  const auto thread = static_cast<int>(threadIdx.x);
  if (matrix.row_stride == 1) return {static_cast<int>(own_index()), static_cast<int>(blockIdx.y)};
  return {static_cast<int>(blockIdx.x) * (kThreads / kPatch) + thread / kPatch,
          static_cast<int>(blockIdx.y) * kPatch + thread % kPatch};
}

template <class T>
dim3 grid_for(const MatrixView<T>& matrix) {
  const Index width = matrix.row_stride == 1 ? 1 : kPatch;
  return {static_cast<unsigned>(ceil_div(matrix.rows * width, kThreads)),
          static_cast<unsigned>(ceil_div(matrix.columns, width))};
}

template <class T>
__global__ void gather_kernel(View from, const int* order, double sign, MatrixView<T> to) {
  const auto [i, k] = own_entry(to);
  if (i >= to.rows || k >= to.columns) return;
  const Index source = Index{order == nullptr ? i : order[i]} * kParts<T>;
  T entry{};
  if (source < from.rows && k < from.columns) {
    if constexpr (kParts<T> == 1) {
      entry = static_cast<T>(from(source, k));
    } else {
      entry = T(from(source, k), sign * from(source + 1, k));
    }
  }
  to(i, k) = entry;
}

template <class T>
__global__ void scatter_kernel(MatrixView<T> from, const int* order, double sign, Block to) {
  const auto [i, k] = own_entry(from);
  if (i >= from.rows || k >= from.columns) return;
  const Index target = Index{order == nullptr ? i : order[i]} * kParts<T>;
  if (target >= to.rows) return;
  const T entry = from(i, k);
  if constexpr (kParts<T> == 1) {
    to(target, k) = entry;
  } else {
    to(target, k) = entry.re;
    to(target + 1, k) = sign * entry.im;
  }
}

}  // namespace

void reset_origins(cudaStream_t stream, int* origins, Index count) {
  iota_kernel<<<ceil_div(count, kThreads), kThreads, 0, stream>>>(origins, count);
  cuda::check_launch("numbering rows");
}

template <class T>
void permute_rows(cudaStream_t stream, Rows<T> rows, const int* origins, Index width, T* scratch) {
  constexpr Index kEach = sizeof(float4) / sizeof(T);
  const MatrixView<float4> vectors{reinterpret_cast<float4*>(rows.data), rows.rows, rows.columns / kEach,
                                   rows.row_stride / kEach, 1};
  permute(stream, vectors, origins, width, scratch);
}

void permute_order(cudaStream_t stream, int* order, const int* origins, Index width, void* scratch) {
  permute(stream, row_major(order, width, 1), origins, width, scratch);
}

template <class T>
void swap_beside_tile(cudaStream_t stream, Rows<T> rows, int first, const int* pivots, int* origins) {
  swap_beside_tile_kernel<<<ceil_div(rows.columns, kThreads), kThreads, 0, stream>>>(rows, first, pivots,
                                                                                     origins);
  cuda::check_launch("swapping rows");
}

template void permute_rows(cudaStream_t, Rows<float>, const int*, Index, float*);
template void swap_beside_tile(cudaStream_t, Rows<float>, int, const int*, int*);
template void permute_rows(cudaStream_t, Rows<double>, const int*, Index, double*);
template void swap_beside_tile(cudaStream_t, Rows<double>, int, const int*, int*);
template void permute_rows(cudaStream_t, Rows<ComplexFloat>, const int*, Index, ComplexFloat*);
template void swap_beside_tile(cudaStream_t, Rows<ComplexFloat>, int, const int*, int*);

template <class T>
Index leading_zero_rows(const GpuQueue& queue, Rows<T> rows) {
  const DeviceBuffer<unsigned> first(queue, 1);
  first.fill_bytes(0xff);
  find_first_row<<<rows.rows, kThreads, 0, cuda::stream_of(queue)>>>(rows, first.data());
  cuda::check_launch("searching a right-hand side");
  return std::min<Index>(first.download().front(), rows.rows);
}

template Index leading_zero_rows(const GpuQueue&, Rows<float>);
template Index leading_zero_rows(const GpuQueue&, Rows<double>);
template Index leading_zero_rows(const GpuQueue&, Rows<ComplexFloat>);

template <class T>
void gather_rows(cudaStream_t stream, View from, const int* order, MatrixView<T> to, bool conjugates) {
  gather_kernel<<<grid_for(to), kThreads, 0, stream>>>(from, order, conjugates ? -1 : 1, to);
  cuda::check_launch("permuting a right-hand side");
}

template <class T>
void scatter_rows(cudaStream_t stream, MatrixView<T> from, const int* order, Block to, bool conjugates) {
  scatter_kernel<<<grid_for(from), kThreads, 0, stream>>>(from, order, conjugates ? -1 : 1, to);
  cuda::check_launch("permuting a solution");
}

template void gather_rows(cudaStream_t, View, const int*, MatrixView<float>, bool);
template void scatter_rows(cudaStream_t, MatrixView<float>, const int*, Block, bool);
template void gather_rows(cudaStream_t, View, const int*, MatrixView<double>, bool);
template void scatter_rows(cudaStream_t, MatrixView<double>, const int*, Block, bool);
template void gather_rows(cudaStream_t, View, const int*, MatrixView<Complex<float>>, bool);
template void scatter_rows(cudaStream_t, MatrixView<Complex<float>>, const int*, Block, bool);
template void gather_rows(cudaStream_t, View, const int*, MatrixView<Complex<double>>, bool);
template void scatter_rows(cudaStream_t, MatrixView<Complex<double>>, const int*, Block, bool);

}  // namespace headroom::linear::gpu

#include "linear/dense/cuda/factor/swaps.hpp"

#include "linear/dense/cuda/scalar.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kThreads = 256;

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
__global__ void gather_kernel(View from, const int* order, MatrixView<T> to) {
  const Index i = own_index();
  if (i >= to.rows) return;
  const Index source = order == nullptr ? i : order[i];
  to(i, blockIdx.y) =
      source < from.rows && blockIdx.y < from.columns ? static_cast<T>(from(source, blockIdx.y)) : 0;
}

template <class T>
__global__ void scatter_kernel(MatrixView<T> from, const int* order, Block to) {
  const Index i = own_index();
  if (i >= from.rows) return;
  if (const Index target = order == nullptr ? i : order[i]; target < to.rows)
    to(target, blockIdx.y) = from(i, blockIdx.y);
}

}  // namespace

void reset_origins(cudaStream_t stream, int* origins, Index count) {
  iota_kernel<<<ceil_div(count, kThreads), kThreads, 0, stream>>>(origins, count);
  cuda::check_launch("numbering rows");
}

template <class T>
void permute_rows(cudaStream_t stream, Rows<T> rows, const int* origins, Index width, T* scratch) {
  const MatrixView<Vec4<T>> vectors{reinterpret_cast<Vec4<T>*>(rows.data), rows.rows, rows.columns / 4,
                                    rows.row_stride / 4, 1};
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

template <class T>
void gather_rows(cudaStream_t stream, View from, const int* order, MatrixView<T> to) {
  gather_kernel<<<dim3(ceil_div(to.rows, kThreads), to.columns), kThreads, 0, stream>>>(from, order, to);
  cuda::check_launch("permuting a right-hand side");
}

template <class T>
void scatter_rows(cudaStream_t stream, MatrixView<T> from, const int* order, Block to) {
  scatter_kernel<<<dim3(ceil_div(from.rows, kThreads), to.columns), kThreads, 0, stream>>>(from, order, to);
  cuda::check_launch("permuting a solution");
}

template void gather_rows(cudaStream_t, View, const int*, MatrixView<float>);
template void gather_rows(cudaStream_t, View, const int*, MatrixView<double>);
template void scatter_rows(cudaStream_t, MatrixView<float>, const int*, Block);
template void scatter_rows(cudaStream_t, MatrixView<const float>, const int*, Block);
template void scatter_rows(cudaStream_t, MatrixView<double>, const int*, Block);

}  // namespace headroom::linear::gpu

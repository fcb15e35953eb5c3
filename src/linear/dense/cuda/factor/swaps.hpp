// Row permutations of the factors, as LAPACK's LASWP, and of the right-hand sides. origins[i] is where the
// row now at i stood when the panel was begun.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::linear::gpu {

void reset_origins(cudaStream_t stream, int* origins, Index count);

/// Repeats the swaps of a panel of `width` columns in other columns. The scratch holds `width` rows.
template <class T>
void permute_rows(cudaStream_t stream, Rows<T> rows, const int* origins, Index width, T* scratch);

/// The same for one column of row numbers.
void permute_order(cudaStream_t stream, int* order, const int* origins, Index width, void* scratch);

/// Repeats LAPACK's swaps for the tile at column `first`, in the rest of the panel and in `origins`. All
/// three start at the tile's diagonal, and pivots count from 1.
template <class T>
void swap_beside_tile(cudaStream_t stream, Rows<T> rows, int first, const int* pivots, int* origins);

/// to(i, k) = from(order[i], k), and zero in the padding. A null order is the identity. A complex entry
/// takes two rows of `from`.
template <class T>
void gather_rows(cudaStream_t stream, View from, const int* order, MatrixView<T> to, bool conjugates = false);

/// Of rows without gaps. It waits for the queue.
template <class T>
Index leading_zero_rows(const GpuQueue& queue, Rows<T> rows);

/// to(order[i], k) = from(i, k), apart from the padding.
template <class T>
void scatter_rows(cudaStream_t stream, MatrixView<T> from, const int* order, Block to,
                  bool conjugates = false);

}  // namespace headroom::linear::gpu

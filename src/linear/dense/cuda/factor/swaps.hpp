// Row swaps. origins[i] is where the row now at i stood when the panel was begun.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

void reset_origins(cudaStream_t stream, int* origins, Index count);

/// Follows a panel of `width` columns, in other columns of the same rows. The scratch holds `width` rows.
void permute_rows(cudaStream_t stream, Rows rows, const int* origins, Index width, float* scratch);

/// The same for one column of row numbers.
void permute_order(cudaStream_t stream, int* order, const int* origins, Index width, float* scratch);

/// Repeats LAPACK's swaps for the tile at column `first`, in the rest of the panel and in `origins`. All
/// three start at the tile's diagonal, and pivots count from 1.
void swap_beside_tile(cudaStream_t stream, Rows rows, int first, const int* pivots, int* origins);

}  // namespace headroom::linear::gpu

// LU without swaps, for one tile on the diagonal.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

/// With `failed`, the tile is symmetric: only its upper triangle is read, and a pivot that is not positive
/// sets the flag.
template <class T>
void factor_diagonal_tile(cudaStream_t stream, Rows<T> tile, int* failed);

/// In a symmetric matrix, the columns of L under a tile are the rows of U beside it, divided by their pivots.
template <class T>
void mirror_to_lower(cudaStream_t stream, Rows<T> tile, Rows<T> upper, Rows<T> lower);

}  // namespace headroom::linear::gpu

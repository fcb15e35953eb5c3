// LU without swaps, for one tile on the diagonal.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

/// Of a symmetric or Hermitian tile, only the upper triangle is read.
template <class T>
void factor_diagonal_tile(cudaStream_t stream, Rows<T> tile, bool symmetric);

}  // namespace headroom::linear::gpu

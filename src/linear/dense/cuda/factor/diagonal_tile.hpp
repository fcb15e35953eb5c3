// LU without swaps, for one tile on the diagonal.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

void factor_dominant_tile(cudaStream_t stream, Rows tile);

/// From the upper triangle. Sets `failed` if a pivot is not positive.
void factor_positive_tile(cudaStream_t stream, Rows tile, int* failed);

/// In a symmetric matrix, the columns of L under a tile are the rows of U beside it, over their pivots.
void mirror_to_lower(cudaStream_t stream, Rows tile, Rows upper, Rows lower);

}  // namespace headroom::linear::gpu

// Solves with the triangles of one diagonal tile.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

/// Once a device, before the others.
void prepare_triangle_kernels();

/// x becomes the solution for the tile's unit lower triangle.
void solve_tile(cudaStream_t stream, Rows tile, Rows x);

/// x becomes x times the inverse of the tile's upper triangle.
void solve_tile_from_right(cudaStream_t stream, Rows tile, Rows x);

/// The inverse of every diagonal tile's L, stacked, and below them those of U.
void invert_diagonal_tiles(cudaStream_t stream, Rows lu, float* inverses);

}  // namespace headroom::linear::gpu

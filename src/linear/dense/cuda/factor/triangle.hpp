// Solves with the triangles of one diagonal tile.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

/// Call this once on each device, before the other functions.
template <class T>
void prepare_triangle_kernels();

/// x becomes the solution for the tile's unit lower triangle.
template <class T>
void solve_tile(cudaStream_t stream, Rows<T> tile, Rows<T> x);

/// x becomes x times the inverse of the tile's upper triangle.
template <class T>
void solve_tile_from_right(cudaStream_t stream, Rows<T> tile, Rows<T> x);

/// Stores the inverse of every diagonal tile's L, one below another, and below them those of U.
template <class T>
void invert_diagonal_tiles(cudaStream_t stream, Rows<T> lu, T* inverses);

}  // namespace headroom::linear::gpu

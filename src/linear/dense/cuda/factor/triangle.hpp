// Solves with the triangles of one diagonal tile.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

/// The right-hand sides come in multiples of this.
constexpr int kTriangleColumns = 32;

/// The lower one has a unit diagonal.
enum class Triangle : std::uint8_t { kLower, kUpper };

/// Call this once on each device, before the other functions.
template <class T>
void prepare_triangle_kernels();

/// x becomes the solution for that triangle of the tile.
template <class T>
void solve_tile(cudaStream_t stream, Rows<T> tile, Triangle triangle, Rows<T> x);

/// The same for the lower triangle of a Hermitian matrix. The columns of L under the tile are the solved rows
/// of U beside it, conjugated and divided by their pivots, and go to `lower`.
template <class T>
void solve_tile_and_mirror(cudaStream_t stream, Rows<T> tile, Rows<T> x, Rows<T> lower);

/// x becomes x times the inverse of the tile's upper triangle.
template <class T>
void solve_tile_from_right(cudaStream_t stream, Rows<T> tile, Rows<T> x);

/// Stores the inverse of every diagonal tile's L, one below another, and below them those of U. `growth`
/// gets their largest entry, with each triangle's diagonal taken as ones.
template <class T>
void invert_diagonal_tiles(cudaStream_t stream, Rows<T> lu, T* inverses, float* growth);

}  // namespace headroom::linear::gpu

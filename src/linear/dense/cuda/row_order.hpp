// Moves right-hand sides into the order and type of the factors' rows, and solutions back.
#pragma once

#include <cuda_runtime.h>

#include "linear/views.hpp"

namespace headroom::linear::gpu {

/// to(i, k) = from(order[i], k), and zero in the padding. A null order is the identity.
template <class T>
void gather_rows(cudaStream_t stream, View from, const int* order, MatrixView<T> to);

/// to(order[i], k) = from(i, k), apart from the padding.
template <class T>
void scatter_rows(cudaStream_t stream, MatrixView<T> from, const int* order, Block to);

}  // namespace headroom::linear::gpu

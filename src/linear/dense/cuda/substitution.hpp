// Solves with finished row-major factors.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

constexpr int kSubstitutionWidth = 2;

constexpr Index substitution_scratch_size(Index order) { return 2 * kSubstitutionWidth * order + 4; }

/// Solves L U x = b for kSubstitutionWidth packed columns, and returns x, which lies in the scratch.
template <class T>
T* substitute(cudaStream_t stream, Rows<T> lu, const T* inverses, const T* b, T* scratch);

}  // namespace headroom::linear::gpu

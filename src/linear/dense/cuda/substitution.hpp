// Solves with finished FP32 factors.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

constexpr int kSubstitutionWidth = 2;

constexpr Index substitution_scratch_size(Index order) { return 2 * kSubstitutionWidth * order + 4; }

/// Solves L U x = b for kSubstitutionWidth packed columns, and returns x, which lies in the scratch.
const float* substitute(cudaStream_t stream, Rows lu, const float* inverses, const float* b, float* scratch);

}  // namespace headroom::linear::gpu

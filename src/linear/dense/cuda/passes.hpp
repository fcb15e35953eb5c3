// Single passes over the caller's matrix, at memory speed and summed in FP64.
#pragma once

#include <cuda_runtime.h>

#include "linear/real_form.hpp"

namespace headroom::linear::gpu {

/// A pass over a column-major matrix sums this many strips of columns apart, in its scratch space.
constexpr int kPassStrips = 32;
constexpr int kPassWidth = 2;

constexpr Index pass_scratch_size(Index n) { return n * kPassStrips * 2 * kPassWidth; }

void row_magnitudes(cudaStream_t stream, const AnyView& a, const double* weights, double* maxima,
                    double* sums, double* scratch);

/// y = a x, for up to kPassWidth columns.
void multiply_narrow(cudaStream_t stream, const AnyView& a, View x, Block y, double* scratch);

/// Also sizes = |a| |x|.
void multiply_with_sizes(cudaStream_t stream, const AnyView& a, View x, Block y, Block sizes,
                         double* scratch);

/// For one column, in doubled precision: y's two columns add up to the product.
void multiply_doubled(cudaStream_t stream, const AnyView& a, View x, Block y, double* scratch);

}  // namespace headroom::linear::gpu

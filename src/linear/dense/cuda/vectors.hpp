// The entrywise and columnwise operations of Kernels.
#pragma once

#include <cuda_runtime.h>

#include "linear/kernels.hpp"

namespace headroom::linear::gpu {

void scale(cudaStream_t stream, const ScaledView& from, MatrixView<double> to);
/// Where `to` is larger, it continues as the identity.
void scale(cudaStream_t stream, const ScaledView& from, MatrixView<float> to);
void convert_real(cudaStream_t stream, const AnyView& from, const AnyOutput& to, double sign);
template <class T>
void copy(cudaStream_t stream, MatrixView<const T> from, MatrixView<T> to);

void max_norms(cudaStream_t stream, View x, bool complex, const double* weights, double* norms);
void take_magnitudes(cudaStream_t stream, const AnyView& from, Block to);
void componentwise_errors(cudaStream_t stream, const ComponentwiseRows& rows, ComponentwiseError* errors);
void drop_below(cudaStream_t stream, const double* limits, Block x);
void subtract_from(cudaStream_t stream, View b, Block y);
void combine(cudaStream_t stream, Block first, int count, const double* coefficients, Block x);
void orthonormalize(cudaStream_t stream, Block first, int index, double* coefficients, Index stride);

}  // namespace headroom::linear::gpu

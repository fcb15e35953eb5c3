// The entrywise and columnwise operations of Kernels.
#pragma once

#include <cuda_runtime.h>

#include "linear/dense/cuda/scalar.hpp"

namespace headroom::linear::gpu {

/// Where `to` is larger, it continues as the identity. A real one gets the real form of a complex matrix.
void scale(cudaStream_t stream, const ScaledView& from, MatrixView<double> to);
void scale(cudaStream_t stream, const ScaledView& from, MatrixView<float> to);
template <class To>
void scale(cudaStream_t stream, const ScaledView& from, MatrixView<Complex<To>> to);
void convert_real(cudaStream_t stream, const AnyView& from, const AnyOutput& to, double sign);
template <class T>
void copy(cudaStream_t stream, MatrixView<const T> from, MatrixView<T> to);

void max_norms(cudaStream_t stream, View x, bool complex, const double* weights, double* norms);
/// The 2-norm of each column.
void lengths(cudaStream_t stream, View x, double* lengths);
void take_magnitudes(cudaStream_t stream, const AnyView& from, Block to);
void componentwise_errors(cudaStream_t stream, const ComponentwiseRows& rows, ComponentwiseError* errors);
void drop_below(cudaStream_t stream, const double* limits, Block x);
void pick_columns(cudaStream_t stream, Block whole, const double* columns, Block some, bool comes_back);
void subtract_from(cudaStream_t stream, View b, Block y);
void combine(cudaStream_t stream, Block first, int count, const double* coefficients, Block x);
void orthonormalize(cudaStream_t stream, Block first, int index, double* coefficients, Index stride);

}  // namespace headroom::linear::gpu

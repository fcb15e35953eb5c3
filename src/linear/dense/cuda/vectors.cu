// Entrywise kernels, column norms and modified Gram-Schmidt. In the columnwise kernels one block of 1024
// threads owns one column, so a sum needs no second launch and is the same on every run.
#include "linear/dense/cuda/vectors.hpp"

#include <cub/block/block_reduce.cuh>

#include "linear/dense/cuda/convert.cuh"
#include "linear/dense/cuda/scalar.hpp"
#include "linear/scaling.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kColumnThreads = 1024;
constexpr int kEntryThreads = 256;

__device__ double weight_at(const double* weights, Index i) {
  return weights == nullptr ? 1 : __ldg(weights + i);
}

template <bool kAnyRange>
struct ApplyScales {
  const double* rows;
  const double* columns;
  __device__ double operator()(double entry, Index i, Index j) const {
    return kAnyRange ? scaled(entry, weight_at(rows, i), weight_at(columns, j))
                     : entry * weight_at(rows, i) * weight_at(columns, j);
  }
};

/// The caller's complex numbers need only be aligned as their parts are.
template <class Part>
struct ComplexEntries : MatrixView<const Part> {
  __device__ Complex<Part> operator()(Index i, Index j) const {
    const Part* parts = this->data + i * this->row_stride * 2 + j * this->column_stride * 2;
    return {parts[0], parts[1]};
  }
};

template <class To>
struct ApplyComplexScales {
  ApplyScales<sizeof(To) == sizeof(double)> apply;
  double sign;
  __device__ Complex<To> operator()(auto entry, Index i, Index j) const {
    return {static_cast<To>(apply(entry.re, 2 * i, 2 * j)),
            static_cast<To>(sign * apply(entry.im, 2 * i, 2 * j))};
  }
};

struct Unchanged {
  __device__ auto operator()(auto entry, Index /*i*/, Index /*j*/) const { return entry; }
};

struct Signed {
  double sign;
  __device__ double operator()(double entry, Index /*i*/, Index /*j*/) const { return sign * entry; }
};

struct Magnitude {
  __device__ double operator()(double entry, Index /*i*/, Index /*j*/) const { return fabs(entry); }
};

struct MergeErrors {
  __device__ ComponentwiseError operator()(ComponentwiseError left, ComponentwiseError right) const {
    return merged(left, right);
  }
};

struct LargerOrNan {
  __device__ double operator()(double left, double right) const {
    return left > right || isnan(left) ? left : right;
  }
};

struct Plus {
  __device__ double operator()(double left, double right) const { return left + right; }
};

template <class Merge>
__device__ double block_all_reduce(double value, Merge merge) {
  using Reduce = cub::BlockReduce<double, kColumnThreads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ double result;
  __syncthreads();
  value = Reduce(storage).Reduce(value, merge);
  if (threadIdx.x == 0) result = value;
  __syncthreads();
  return result;
}

__device__ double dot(const double* left, const double* right, Index n) {
  double sum = 0;
#pragma unroll 8
  for (Index i = threadIdx.x; i < n; i += kColumnThreads) sum += left[i] * right[i];
  return block_all_reduce(sum, Plus());
}

template <bool kComplex>
__global__ void __launch_bounds__(kColumnThreads)
    max_norms_kernel(View x, const double* weights, double* norms) {
  double norm = 0;
#pragma unroll 8
  for (Index i = threadIdx.x; i < x.rows; i += kColumnThreads) {
    const double size = kComplex ? modulus(x(i, blockIdx.x), x(i ^ 1, blockIdx.x)) : fabs(x(i, blockIdx.x));
    norm = LargerOrNan()(norm, size * weight_at(weights, i));
  }
  norm = block_all_reduce(norm, LargerOrNan());
  if (threadIdx.x == 0) norms[blockIdx.x] = norm;
}

__global__ void __launch_bounds__(kColumnThreads)
    componentwise_kernel(ComponentwiseRows rows, ComponentwiseError* errors) {
  using Reduce = cub::BlockReduce<ComponentwiseError, kColumnThreads>;
  __shared__ Reduce::TempStorage storage;
  ComponentwiseError error;
  for (Index i = Index{threadIdx.x} * rows.parts; i < rows.b.rows; i += Index{kColumnThreads} * rows.parts)
    error = merged(error, rows.measure(i, blockIdx.x));
  error = Reduce(storage).Reduce(error, MergeErrors());
  if (threadIdx.x == 0) errors[blockIdx.x] = error;
}

__global__ void __launch_bounds__(kColumnThreads)
    orthonormalize_kernel(Block first, int index, double* coefficients, Index stride) {
  const Index n = first.rows;
  double* __restrict__ vector = &later_block(first, index)(0, blockIdx.x);
  coefficients += blockIdx.x * stride;
  for (int j = 0; j < index; ++j) {
    const double* __restrict__ earlier = &later_block(first, j)(0, blockIdx.x);
    const double projection = dot(earlier, vector, n);
    if (threadIdx.x == 0) coefficients[j] = projection;
#pragma unroll 8
    for (Index i = threadIdx.x; i < n; i += kColumnThreads) vector[i] -= projection * earlier[i];
  }
  const double length = sqrt(dot(vector, vector, n));
  if (threadIdx.x == 0) coefficients[index] = length;
  const double inverse = length > 0 ? 1 / length : 0;
#pragma unroll 8
  for (Index i = threadIdx.x; i < n; i += kColumnThreads) vector[i] *= inverse;
}

__global__ void __launch_bounds__(kColumnThreads) lengths_kernel(View x, double* lengths) {
  const double squares = dot(&x(0, blockIdx.x), &x(0, blockIdx.x), x.rows);
  if (threadIdx.x == 0) lengths[blockIdx.x] = sqrt(squares);
}

__device__ Index own_row() { return Index{blockIdx.x} * kEntryThreads + threadIdx.x; }

dim3 entry_grid(View x) {
  return {static_cast<unsigned>(ceil_div(x.rows, kEntryThreads)), static_cast<unsigned>(x.columns)};
}

__global__ void subtract_from_kernel(View b, Block y) {
  if (const Index i = own_row(); i < y.rows) y(i, blockIdx.y) = b(i, blockIdx.y) - y(i, blockIdx.y);
}

__global__ void pick_columns_kernel(Block whole, const double* columns, Block some, bool comes_back) {
  const Index i = own_row();
  if (i >= some.rows) return;
  double& own = whole(i, static_cast<Index>(columns[blockIdx.y]));
  comes_back ? own = some(i, blockIdx.y) : some(i, blockIdx.y) = own;
}

__global__ void drop_below_kernel(const double* limits, Block x) {
  if (const Index i = own_row(); i < x.rows && fabs(x(i, blockIdx.y)) < limits[blockIdx.y])
    x(i, blockIdx.y) = 0;
}

__global__ void combine_kernel(Block first, int count, const double* coefficients, Block x) {
  const Index i = own_row();
  if (i >= x.rows) return;
  double sum = 0;
  for (int j = 0; j < count; ++j) {
    const double coefficient = coefficients[j + blockIdx.y * count];
    if (coefficient != 0) sum += coefficient * later_block(first, j)(i, blockIdx.y);
  }
  x(i, blockIdx.y) += sum;
}

}  // namespace

void scale(cudaStream_t stream, const ScaledView& from, MatrixView<double> to) {
  const ApplyScales<true> apply{from.row_scales, from.column_scales};
  visit_real_form(from.matrix, [&](auto a) { convert(stream, a, to, apply); });
}

void scale(cudaStream_t stream, const ScaledView& from, MatrixView<float> to) {
  const ApplyScales<false> apply{from.row_scales, from.column_scales};
  visit_real_form(from.matrix, [&](auto a) { convert(stream, a, to, apply); });
}

template <class To>
void scale(cudaStream_t stream, const ScaledView& from, MatrixView<Complex<To>> to) {
  const AnyView& a = from.matrix;
  const ApplyComplexScales<To> apply{{from.row_scales, from.column_scales}, a.conjugated ? -1.0 : 1.0};
  a.type.is_single ? convert(stream, ComplexEntries<float>{a.as<float>()}, to, apply)
                   : convert(stream, ComplexEntries<double>{a.as<double>()}, to, apply);
}
template void scale(cudaStream_t, const ScaledView&, MatrixView<Complex<float>>);
template void scale(cudaStream_t, const ScaledView&, MatrixView<Complex<double>>);

void convert_real(cudaStream_t stream, const AnyView& from, const AnyOutput& to, double sign) {
  from.visit_real([&](auto source) {
    to.visit_real([&](auto target) { convert(stream, source, target, Signed{sign}); });
  });
}

template <class T>
void copy(cudaStream_t stream, MatrixView<const T> from, MatrixView<T> to) {
  convert(stream, from, to, Unchanged());
}
template void copy(cudaStream_t, MatrixView<const float>, MatrixView<float>);
template void copy(cudaStream_t, MatrixView<const double>, MatrixView<double>);
template void copy(cudaStream_t, MatrixView<const Complex<float>>, MatrixView<Complex<float>>);
template void copy(cudaStream_t, MatrixView<const Complex<double>>, MatrixView<Complex<double>>);

void max_norms(cudaStream_t stream, View x, bool complex, const double* weights, double* norms) {
  const auto kernel = complex ? max_norms_kernel<true> : max_norms_kernel<false>;
  kernel<<<x.columns, kColumnThreads, 0, stream>>>(x, weights, norms);
  cuda::check_launch("measuring vectors");
}

void lengths(cudaStream_t stream, View x, double* lengths) {
  lengths_kernel<<<x.columns, kColumnThreads, 0, stream>>>(x, lengths);
  cuda::check_launch("measuring vectors");
}

void take_magnitudes(cudaStream_t stream, const AnyView& from, Block to) {
  visit_real_form(from, [&](auto a) { convert(stream, a, to, Magnitude()); });
}

void componentwise_errors(cudaStream_t stream, const ComponentwiseRows& rows, ComponentwiseError* errors) {
  componentwise_kernel<<<rows.b.columns, kColumnThreads, 0, stream>>>(rows, errors);
  cuda::check_launch("measuring residuals");
}

void drop_below(cudaStream_t stream, const double* limits, Block x) {
  drop_below_kernel<<<entry_grid(x), kEntryThreads, 0, stream>>>(limits, x);
  cuda::check_launch("dropping noise");
}

void pick_columns(cudaStream_t stream, Block whole, const double* columns, Block some, bool comes_back) {
  pick_columns_kernel<<<entry_grid(some), kEntryThreads, 0, stream>>>(whole, columns, some, comes_back);
  cuda::check_launch("picking columns");
}

void subtract_from(cudaStream_t stream, View b, Block y) {
  subtract_from_kernel<<<entry_grid(y), kEntryThreads, 0, stream>>>(b, y);
  cuda::check_launch("subtracting vectors");
}

void combine(cudaStream_t stream, Block first, int count, const double* coefficients, Block x) {
  combine_kernel<<<entry_grid(x), kEntryThreads, 0, stream>>>(first, count, coefficients, x);
  cuda::check_launch("combining vectors");
}

void orthonormalize(cudaStream_t stream, Block first, int index, double* coefficients, Index stride) {
  orthonormalize_kernel<<<first.columns, kColumnThreads, 0, stream>>>(first, index, coefficients, stride);
  cuda::check_launch("orthogonalizing vectors");
}

}  // namespace headroom::linear::gpu

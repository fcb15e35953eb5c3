#include "linear/dense/cuda/row_order.hpp"

#include "base/host_device.hpp"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kThreads = 256;

template <class T>
__global__ void gather_kernel(View from, const int* order, MatrixView<T> to) {
  const Index i = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= to.rows) return;
  const Index source = order == nullptr ? i : order[i];
  to(i, blockIdx.y) =
      source < from.rows && blockIdx.y < from.columns ? static_cast<T>(from(source, blockIdx.y)) : 0;
}

template <class T>
__global__ void scatter_kernel(MatrixView<T> from, const int* order, Block to) {
  const Index i = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= from.rows) return;
  if (const Index target = order == nullptr ? i : order[i]; target < to.rows)
    to(target, blockIdx.y) = from(i, blockIdx.y);
}

}  // namespace

template <class T>
void gather_rows(cudaStream_t stream, View from, const int* order, MatrixView<T> to) {
  gather_kernel<<<dim3(ceil_div(to.rows, kThreads), to.columns), kThreads, 0, stream>>>(from, order, to);
  cuda::check_launch("permuting a right-hand side");
}

template <class T>
void scatter_rows(cudaStream_t stream, MatrixView<T> from, const int* order, Block to) {
  scatter_kernel<<<dim3(ceil_div(from.rows, kThreads), to.columns), kThreads, 0, stream>>>(from, order, to);
  cuda::check_launch("permuting a solution");
}

template void gather_rows(cudaStream_t, View, const int*, MatrixView<float>);
template void gather_rows(cudaStream_t, View, const int*, MatrixView<double>);
template void scatter_rows(cudaStream_t, MatrixView<float>, const int*, Block);
template void scatter_rows(cudaStream_t, MatrixView<const float>, const int*, Block);
template void scatter_rows(cudaStream_t, MatrixView<double>, const int*, Block);

}  // namespace headroom::linear::gpu

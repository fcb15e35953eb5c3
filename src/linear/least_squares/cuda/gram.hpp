// Gram matrices and their Cholesky factors, on a GPU. All are lower triangles, column-major and without gaps.
#pragma once

#include <algorithm>
#include <vector>

#include "linear/dense/cuda/factor/diagonal.hpp"
#include "linear/least_squares/tall.hpp"

namespace headroom::linear::least_squares {

using gpu::check;
using gpu::for_blas;
using gpu::Gpu;
using gpu::kDataType;
using gpu::pick_routine;

template <class S>
cublasComputeType_t compute_type(const Gpu& gpu) {
  return pick_routine<S>(CUBLAS_COMPUTE_32F, gpu.fp64_products(), CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F);
}

/// A product with a triangle is taken this many columns at a time, which leaves out most of its zeros.
inline Index block_width(Index n) { return n < 4096 ? 128 : 256; }

/// A Gram matrix has too few tiles to fill a GPU, so shares of the rows are summed apart.
inline Index gram_shares(Index rows, Index columns) {
  return std::clamp<Index>(rows / (4 * std::max<Index>(columns, 256)), 1, 256);
}

/// The rows are a multiple of `shares`.
template <class S>
DeviceBuffer<S> gram_of(const Gpu& gpu, MatrixView<S> tall, Index shares) {
  const Index n = tall.columns;
  const Index height = tall.rows / shares;
  const Index width = block_width(n);
  DeviceBuffer<S> partial(gpu.queue(), shares * n * n);
  partial.fill_bytes(0);
  S one = 1;
  S zero = 0;
  for (Index first = 0; first < n; first += width) {
    check(cublasGemmStridedBatchedEx_64(
              gpu.blas(), CUBLAS_OP_C, CUBLAS_OP_N, n - first, std::min(width, n - first), height, &one,
              &tall(0, first), kDataType<S>, tall.column_stride, height, &tall(0, first), kDataType<S>,
              tall.column_stride, height, &zero, partial.data() + first * (n + 1), kDataType<S>, n, n * n,
              shares, compute_type<S>(gpu), CUBLAS_GEMM_DEFAULT),
          "a Gram matrix");
  }
  if (shares == 1) return partial;
  DeviceBuffer<S> sum(gpu.queue(), n * n);
  const DeviceBuffer<S> ones(gpu.queue(), std::vector<S>(shares, one));
  check(pick_routine<S>(cublasSgemv_64, cublasDgemv_64, cublasCgemv_64, cublasZgemv_64)(
            gpu.blas(), CUBLAS_OP_N, n * n, shares, for_blas(&one), for_blas(partial.data()), n * n,
            for_blas(ones.data()), 1, for_blas(&zero), for_blas(sum.data()), 1),
        "a Gram matrix");
  return sum;
}

template <class S>
std::vector<double> real_diagonal(const Gpu& gpu, const DeviceBuffer<S>& square, Index n) {
  std::vector<double> diagonal;
  for (const auto entry : gpu::download_diagonal(gpu, column_major(square.data(), n, n), 0, n))
    diagonal.push_back(entry.real());
  return diagonal;
}

template <class S>
void upload_diagonal(const Gpu& gpu, MatrixView<S> square, const std::vector<double>& diagonal) {
  const std::vector<S> entries(diagonal.begin(), diagonal.end());
  const DeviceBuffer<S> packed(gpu.queue(), entries);
  gpu::copy<S>(gpu.stream(), column_major(packed.data(), square.rows, 1),
               {square.data, square.rows, 1, square.column_stride + 1, 0});
}

/// In place. Returns whether every pivot was clearly positive.
template <class S>
bool factor_cholesky(const Gpu& gpu, const DeviceBuffer<S>& square, Index n, Gram gram) {
  const std::vector<double> diagonal = real_diagonal(gpu, square, n);
  const gpu::SolverParameters parameters = gpu::make_solver_parameters();
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  check(cusolverDnXpotrf_bufferSize(gpu.solver(), parameters.get(), CUBLAS_FILL_MODE_LOWER, n, kDataType<S>,
                                    square.data(), n, kDataType<S>, &device_bytes, &host_bytes),
        "sizing a Cholesky factor");
  const DeviceBuffer<std::byte> device_work(gpu.queue(), device_bytes);
  std::vector<std::byte> host_work(host_bytes);
  const DeviceBuffer<int> status(gpu.queue(), 1);
  check(cusolverDnXpotrf(gpu.solver(), parameters.get(), CUBLAS_FILL_MODE_LOWER, n, kDataType<S>,
                         square.data(), n, kDataType<S>, device_work.data(), device_bytes, host_work.data(),
                         host_bytes, status.data()),
        "factoring a Gram matrix");
  return status.download().front() == 0 &&
         std::ranges::equal(real_diagonal(gpu, square, n), diagonal, [gram](double root, double entry) {
           return is_clearly_positive(root * root, entry, gram);
         });
}

}  // namespace headroom::linear::least_squares

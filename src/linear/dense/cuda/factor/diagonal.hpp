// The pivots of the GPU's factors, as the host needs them.
#pragma once

#include <complex>
#include <vector>

#include "linear/dense/cuda/gpu.hpp"
#include "linear/dense/cuda/scalar.hpp"
#include "linear/dense/cuda/vectors.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::gpu {

/// Waits for the queue.
template <class T>
std::vector<std::complex<double>> download_diagonal(const Gpu& gpu, MatrixView<T> square, Index first,
                                                    Index count) {
  const DeviceBuffer<T> packed(gpu.queue(), count);
  copy<T>(gpu.stream(), {&square(first, first), count, 1, square.row_stride + square.column_stride, count},
          column_major(packed.data(), count, 1));
  std::vector<std::complex<double>> diagonal;
  for (const T entry : packed.download()) diagonal.push_back(on_host(entry));
  return diagonal;
}

/// Row i of the factors is row order[i] of the matrix.
inline Determinant determinant_of(const std::vector<std::complex<double>>& pivots, std::vector<int> order) {
  Determinant product;
  for (const auto pivot : pivots) product.multiply(pivot);
  for (int i = 0; i < std::ssize(order); ++i) {
    for (; order[i] != i; product.multiply(-1)) std::swap(order[i], order[order[i]]);
  }
  return product;
}

}  // namespace headroom::linear::gpu

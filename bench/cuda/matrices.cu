#include "cuda/matrices.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/random.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::bench {
namespace {

using View = MatrixView<const double>;
constexpr int kThreads = 128;

__global__ void fill_uniform_kernel(MatrixView<double> a, std::uint64_t seed, double diagonal) {
  const std::int64_t j = blockIdx.x;
  for (std::int64_t i = threadIdx.x; i < a.rows; i += kThreads) {
    a(i, j) = random_uniform(seed, j * a.rows + i) + (i == j ? diagonal : 0);
  }
}

// For each row: the residual, with the rounding errors of products and sums carried along; |A| 1; and |x|.
__global__ void residual_kernel(View a, View b, View x, double3* rows) {
  const std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= a.rows) return;
  double sum = b(i, 0);
  double lost = 0;
  double magnitude = 0;
#pragma unroll 8
  for (std::int64_t j = 0; j < a.columns; ++j) {
    const double term = __dmul_rn(-a(i, j), x(j, 0));
    const double next = __dadd_rn(sum, term);
    const double taken = next - sum;
    lost += (sum - (next - taken)) + (term - taken) + fma(-a(i, j), x(j, 0), -term);
    sum = next;
    magnitude += fabs(a(i, j));
  }
  rows[i] = {fabs(sum + lost), magnitude, fabs(x(i, 0))};
}

}  // namespace

void fill_uniform(MatrixView<double> a, std::uint64_t seed, double diagonal) {
  fill_uniform_kernel<<<a.columns, kThreads>>>(a, seed, diagonal);
  cuda::check(cudaDeviceSynchronize(), "generating a matrix");
}

double scaled_residual(View a, View b, View x) {
  const DeviceBuffer<double3> rows(gpu_queue(a.device.index), a.rows);
  residual_kernel<<<ceil_div(a.rows, kThreads), kThreads>>>(a, b, x, rows.data());
  cuda::check_launch("checking a solution");
  double3 largest{};
  for (const double3 row : rows.download()) {
    if (!std::isfinite(row.x)) return std::numeric_limits<double>::infinity();
    largest = {std::max(largest.x, row.x), std::max(largest.y, row.y), std::max(largest.z, row.z)};
  }
  return largest.x / (largest.y * largest.z);
}

}  // namespace headroom::bench

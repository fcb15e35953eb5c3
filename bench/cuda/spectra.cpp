#include "cuda/spectra.hpp"

#include <cublas_v2.h>

#include <algorithm>
#include <vector>

#include "cuda/cusolver.hpp"
#include "cuda/matrices.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::bench {
namespace {

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw MachineError(cublasGetStatusString(status));
}

Matrix orthogonal(int n, Device device, std::uint64_t seed) {
  Matrix q(n, n, device);
  fill_uniform(q.view(), seed);
  const Cusolver solver = make_cusolver();
  const GpuQueue queue = gpu_queue(device.index);
  const DeviceBuffer<double> reflectors(queue, n);
  const DeviceBuffer<int> status(queue, 1);
  int factoring = 0;
  int forming = 0;
  check(cusolverDnDgeqrf_bufferSize(solver.get(), n, n, q.data(), n, &factoring));
  check(cusolverDnDorgqr_bufferSize(solver.get(), n, n, n, q.data(), n, reflectors.data(), &forming));
  const DeviceBuffer<double> work(queue, std::max(factoring, forming));
  check(cusolverDnDgeqrf(solver.get(), n, n, q.data(), n, reflectors.data(), work.data(), factoring,
                         status.data()));
  check(cusolverDnDorgqr(solver.get(), n, n, n, q.data(), n, reflectors.data(), work.data(), forming,
                         status.data()));
  gpu_runtime().synchronize(queue);
  return q;
}

}  // namespace

Spectra::Spectra(std::int64_t n, Device device)
    : left_(orthogonal(static_cast<int>(n), device, 11)),
      right_(orthogonal(static_cast<int>(n), device, 12)) {}

void Spectra::fill(Matrix& a, linear::Spectrum spectrum, double condition, bool symmetric) const {
  const std::int64_t n = a.rows();
  const GpuQueue queue = gpu_queue(a.device().index);
  std::vector<double> values(n);
  for (std::int64_t i = 0; i < n; ++i) values[i] = linear::singular_value(spectrum, condition, i, n);
  const DeviceBuffer<double> diagonal(queue, std::span<const double>(values));
  const DeviceBuffer<double> scaled(queue, n * n);
  cublasHandle_t raw = nullptr;
  check_blas(cublasCreate(&raw));
  const cuda::Owned<cublasHandle_t, cublasDestroy_v2> blas(raw);
  const double one = 1;
  const double zero = 0;
  check_blas(cublasDdgmm_64(raw, CUBLAS_SIDE_RIGHT, n, n, (symmetric ? right_ : left_).data(), n,
                            diagonal.data(), 1, scaled.data(), n));
  check_blas(cublasDgemm_64(raw, CUBLAS_OP_N, CUBLAS_OP_T, n, n, n, &one, scaled.data(), n, right_.data(), n,
                            &zero, a.data(), n));
  gpu_runtime().synchronize(queue);
}

}  // namespace headroom::bench

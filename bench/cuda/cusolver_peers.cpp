#include "cuda/cusolver_peers.hpp"

#include <vector>

#include "benchmark.hpp"
#include "cuda/cusolver.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::bench {
namespace {

// What every peer needs: a handle, and a copy of the system to overwrite.
struct Trial {
  Trial(const Matrix& matrix, const Matrix& right_side, Matrix& solution)
      : a(matrix), b(right_side), x(solution) {}

  double time(int runs, const std::function<void()>& work) {
    const auto wait = [] { cuda::check(cudaDeviceSynchronize(), "cuSOLVER"); };
    const auto reset = [&] {
      gpu_runtime().copy(queue, copy.data(), a.data(), a.values().size_bytes());
      gpu_runtime().copy(queue, x.data(), b.data(), b.values().size_bytes());
      wait();
    };
    return median_seconds(runs, [&] { work(), wait(); }, reset);
  }

  const Matrix& a;
  const Matrix& b;
  Matrix& x;
  int n = static_cast<int>(a.rows());
  GpuQueue queue = gpu_queue(a.device().index);
  DeviceBuffer<double> copy{queue, a.values().size()};
  DeviceBuffer<int> status{queue, 1};
  Cusolver solver = make_cusolver();
};

}  // namespace

PeerTiming time_cusolver_fp64(const Matrix& a, const Matrix& b, Matrix& x, int runs) {
  Trial trial(a, b, x);
  const auto parameters = make<cusolverDnParams_t, cusolverDnDestroyParams>(cusolverDnCreateParams);
  const int n = trial.n;
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  check(cusolverDnXgetrf_bufferSize(trial.solver.get(), parameters.get(), n, n, CUDA_R_64F, trial.copy.data(),
                                    n, CUDA_R_64F, &device_bytes, &host_bytes));
  const DeviceBuffer<char> device_work(trial.queue, device_bytes);
  std::vector<char> host_work(host_bytes);
  const DeviceBuffer<std::int64_t> pivots(trial.queue, n);
  return {.seconds = trial.time(runs, [&] {
    check(cusolverDnXgetrf(trial.solver.get(), parameters.get(), n, n, CUDA_R_64F, trial.copy.data(), n,
                           pivots.data(), CUDA_R_64F, device_work.data(), device_bytes, host_work.data(),
                           host_bytes, trial.status.data()));
    check(cusolverDnXgetrs(trial.solver.get(), parameters.get(), CUBLAS_OP_N, n, 1, CUDA_R_64F,
                           trial.copy.data(), n, pivots.data(), CUDA_R_64F, x.data(), n,
                           trial.status.data()));
  })};
}

PeerTiming time_cusolver_cholesky(const Matrix& a, const Matrix& b, Matrix& x, int runs) {
  Trial trial(a, b, x);
  const int n = trial.n;
  constexpr auto kLower = CUBLAS_FILL_MODE_LOWER;
  int size = 0;
  check(cusolverDnDpotrf_bufferSize(trial.solver.get(), kLower, n, trial.copy.data(), n, &size));
  const DeviceBuffer<double> work(trial.queue, size);
  return {.seconds = trial.time(runs, [&] {
    check(cusolverDnDpotrf(trial.solver.get(), kLower, n, trial.copy.data(), n, work.data(), size,
                           trial.status.data()));
    check(cusolverDnDpotrs(trial.solver.get(), kLower, n, 1, trial.copy.data(), n, x.data(), n,
                           trial.status.data()));
  })};
}

PeerTiming time_cusolver_mixed(const Matrix& a, const Matrix& b, Matrix& x, int runs) {
  Trial trial(a, b, x);
  const auto parameters = make<cusolverDnIRSParams_t, cusolverDnIRSParamsDestroy>(cusolverDnIRSParamsCreate);
  const auto report = make<cusolverDnIRSInfos_t, cusolverDnIRSInfosDestroy>(cusolverDnIRSInfosCreate);
  check(cusolverDnIRSParamsSetSolverPrecisions(parameters.get(), CUSOLVER_R_64F, CUSOLVER_R_16F));
  check(cusolverDnIRSParamsSetRefinementSolver(parameters.get(), CUSOLVER_IRS_REFINE_GMRES));
  const int n = trial.n;
  std::size_t bytes = 0;
  check(cusolverDnIRSXgesv_bufferSize(trial.solver.get(), parameters.get(), n, 1, &bytes));
  const DeviceBuffer<char> work(trial.queue, bytes);
  Matrix right_side = b.to(b.device());
  PeerTiming timing;
  timing.seconds = trial.time(runs, [&] {
    check(cusolverDnIRSXgesv(trial.solver.get(), parameters.get(), report.get(), n, 1, trial.copy.data(), n,
                             right_side.data(), n, x.data(), n, work.data(), bytes, &timing.steps,
                             trial.status.data()));
  });
  return timing;
}

}  // namespace headroom::bench

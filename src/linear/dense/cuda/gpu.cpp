#include "linear/dense/cuda/gpu.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

#include "base/forks.hpp"

namespace headroom::linear::gpu {

struct Gpu::Handles {
  cuda::Owned<cublasHandle_t, cublasDestroy_v2> blas;
  cuda::Owned<cusolverDnHandle_t, cusolverDnDestroy> solver;
};

namespace {

struct Pool {
  ProcessMutex mutex;
  std::multimap<int, std::unique_ptr<Gpu::Handles>> idle;
};

// Never destroyed: at exit the driver may be gone before it.
Pool& pool() {
  static auto* const handles = new Pool();
  return *handles;
}

std::unique_ptr<Gpu::Handles> borrow(int device) {
  {
    const std::scoped_lock lock(pool().mutex);
    if (auto node = pool().idle.extract(device)) return std::move(node.mapped());
  }
  auto handles = std::make_unique<Gpu::Handles>();
  cublasHandle_t blas = nullptr;
  check(cublasCreate(&blas), "starting cuBLAS");
  handles->blas.reset(blas);
  return handles;
}

// Through the runtime, which selects the device: a null stream means the current device's.
void drain(const GpuQueue& queue) {
  try {
    gpu_runtime().synchronize(queue);
  } catch (const MachineError&) {
    return;  // The process is ending, or the GPU has failed and the call itself reports it.
  }
}

}  // namespace

void check(cublasStatus_t status, const char* operation) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw MachineError(fmt::format("{} failed in cuBLAS: {}", operation, cublasGetStatusString(status)));
}

void check(cusolverStatus_t status, const char* operation) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  throw MachineError(
      fmt::format("{} failed in cuSOLVER with status {}", operation, static_cast<int>(status)));
}

SolverParameters make_solver_parameters() {
  cusolverDnParams_t parameters = nullptr;
  check(cusolverDnCreateParams(&parameters), "starting cuSOLVER");
  return SolverParameters(parameters);
}

Gpu::Gpu(const GpuQueue& queue) : queue_(queue) {
  const cuda::DeviceScope scope(queue.device);
  handles_ = borrow(queue.device);
  bind_handles();
  choose_fp64_products();
}

void Gpu::choose_fp64_products() {
  const char* asked = std::getenv("HEADROOM_EMULATE_FP64");
  const bool is_forced = asked != nullptr && std::string_view(asked) == "1";
  if (!is_forced && (asked != nullptr || gpu_info(queue_.device).has_fast_fp64())) return;
#if CUBLAS_VERSION >= 130100
  int version = 0;
  check(cublasGetVersion(blas(), &version), "starting cuBLAS");
  if (version >= 130100) {
    check(cublasSetEmulationStrategy(
              blas(), is_forced ? CUBLAS_EMULATION_STRATEGY_EAGER : CUBLAS_EMULATION_STRATEGY_PERFORMANT),
          "choosing to emulate FP64");
    fp64_products_ = CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT;
    return;
  }
#endif
  if (is_forced) throw MachineError("HEADROOM_EMULATE_FP64=1 needs cuBLAS 13.1 or newer");
}

void Gpu::bind_handles() const {
  check(cublasSetStream(blas(), stream()), "choosing a stream");
  const bool whole = queue_.sm_count == gpu_info(queue_.device).sm_count;
  check(cublasSetSmCountTarget(blas(), whole ? 0 : queue_.sm_count), "sizing products");
}

Gpu::~Gpu() {
  // The handles hold work space that the next borrower will use, and this stream may end before then.
  drain(queue_);
  cublasSetStream(blas(), nullptr);
  if (handles_->solver) cusolverDnSetStream(handles_->solver.get(), nullptr);
  const std::scoped_lock lock(pool().mutex);
  pool().idle.emplace(queue_.device, std::move(handles_));
}

void Gpu::use_stream(Stream new_stream) {
  if (new_stream == queue_.stream) return;
  check(cudaStreamSynchronize(stream()), "leaving a stream");
  queue_ = gpu_queue(queue_.device, new_stream);
  bind_handles();
}

cublasHandle_t Gpu::blas() const { return handles_->blas.get(); }

cusolverDnHandle_t Gpu::solver() const {
  if (!handles_->solver) {
    cusolverDnHandle_t made = nullptr;
    check(cusolverDnCreate(&made), "starting cuSOLVER");
    handles_->solver.reset(made);
  }
  check(cusolverDnSetStream(handles_->solver.get(), stream()), "choosing a stream");
  return handles_->solver.get();
}

}  // namespace headroom::linear::gpu

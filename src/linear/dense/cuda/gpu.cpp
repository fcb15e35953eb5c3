#include "linear/dense/cuda/gpu.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>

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

Gpu::Gpu(const GpuQueue& queue) : queue_(queue) {
  const cuda::DeviceScope scope(queue.device);
  handles_ = borrow(queue.device);
  bind_handles();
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

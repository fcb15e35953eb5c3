#pragma once

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <memory>

#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {

using cuda::check;
void check(cublasStatus_t status, const char* operation);
void check(cusolverStatus_t status, const char* operation);

using SolverParameters = cuda::Owned<cusolverDnParams_t, cusolverDnDestroyParams>;
SolverParameters make_solver_parameters();

/// A queue, with cuBLAS and cuSOLVER handles that work on it. Handles take milliseconds to make, so they are
/// borrowed from a pool.
class Gpu {
 public:
  explicit Gpu(const GpuQueue& queue);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  void use_stream(Stream stream);

  [[nodiscard]] const GpuQueue& queue() const { return queue_; }
  [[nodiscard]] cudaStream_t stream() const { return cuda::stream_of(queue_); }
  [[nodiscard]] cublasHandle_t blas() const;
  [[nodiscard]] cusolverDnHandle_t solver() const;

  /// How to multiply FP64 matrices: by emulation where FP64 is slow and cuBLAS has it, or wherever
  /// HEADROOM_EMULATE_FP64 is 1.
  [[nodiscard]] cublasComputeType_t fp64_products() const { return fp64_products_; }

  struct Handles;

 private:
  void bind_handles() const;
  void choose_fp64_products();

  GpuQueue queue_;
  std::unique_ptr<Handles> handles_;
  cublasComputeType_t fp64_products_ = CUBLAS_COMPUTE_64F;
};

}  // namespace headroom::linear::gpu

// A fit's factors in a GPU's memory. Their vectors come from the host, and go back to it.
#pragma once

#include <utility>

#include "linear/least_squares/cuda/gram.hpp"

namespace headroom::linear::least_squares {

/// What the GPU's code calls the driver's T.
template <class T>
using ScalarOf = std::conditional_t<kIsComplex<T>, gpu::Complex<double>, double>;

/// Calls `work` with a copy of packed columns, and then takes them back.
template <class T>
void change_on_gpu(const Gpu& gpu, MatrixView<T> columns, const auto& work) {
  const cuda::DeviceScope scope(gpu.queue().device);
  const std::span entries(reinterpret_cast<ScalarOf<T>*>(columns.data), columns.rows * columns.columns);
  const DeviceBuffer<ScalarOf<T>> copy(gpu.queue(), entries);
  work(for_blas(copy.data()));
  copy.download(entries);
}

/// R is the adjoint of a lower triangle.
template <class T>
class CholeskyFactor final : public ResidentTriangle<T> {
  using S = ScalarOf<T>;

 public:
  CholeskyFactor(const Gpu& gpu, DeviceBuffer<S> lower, Index n)
      : gpu_(gpu), lower_(std::move(lower)), n_(n) {}

  void solve(Side side, MatrixView<T> x) const override {
    constexpr Index kMostTrsvColumns = 2;
    const auto op = side == Side::kPlain ? CUBLAS_OP_C : CUBLAS_OP_N;
    S one = 1;
    change_on_gpu(gpu_, x, [&](auto* columns) {
      if (x.columns > kMostTrsvColumns) {
        return check(by_type<T>(cublasDtrsm_64, cublasZtrsm_64)(
                         gpu_.blas(), CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, op, CUBLAS_DIAG_NON_UNIT, n_,
                         x.columns, for_blas(&one), for_blas(lower_.data()), n_, columns, n_),
                     "a triangular solve");
      }
      for (Index k = 0; k < x.columns; ++k) {
        check(by_type<T>(cublasDtrsv_64, cublasZtrsv_64)(gpu_.blas(), CUBLAS_FILL_MODE_LOWER, op,
                                                         CUBLAS_DIAG_NON_UNIT, n_, for_blas(lower_.data()),
                                                         n_, columns + k * n_, 1),
              "a triangular solve");
      }
    });
  }

  [[nodiscard]] BasicMatrix<T> download() const override {
    BasicMatrix<T> lower(n_, n_);
    lower_.download({reinterpret_cast<S*>(lower.data()), lower_.size()});
    for (Index j = 0; j < n_; ++j) std::fill_n(&lower(0, j), j, T{});
    return converted<T>(AnyView(lower).adjoint());
  }

 private:
  const Gpu& gpu_;
  DeviceBuffer<S> lower_;
  Index n_;
};

template <class T>
class CusolverQr final : public Reflections<T> {
  using S = ScalarOf<T>;

 public:
  CusolverQr(const Gpu& gpu, MatrixView<S> tall)
      : gpu_(gpu),
        m_(static_cast<int>(tall.rows)),
        n_(static_cast<int>(tall.columns)),
        qr_(gpu.queue(), tall.rows * tall.columns),
        factors_(gpu.queue(), n_),
        status_(gpu.queue(), 1) {
    gpu::copy<S>(gpu.stream(), tall, column_major(qr_.data(), m_, n_));
    const gpu::SolverParameters parameters = gpu::make_solver_parameters();
    std::size_t device_bytes = 0;
    std::size_t host_bytes = 0;
    check(
        cusolverDnXgeqrf_bufferSize(gpu.solver(), parameters.get(), m_, n_, kDataType<S>, qr_.data(), m_,
                                    kDataType<S>, factors_.data(), kDataType<S>, &device_bytes, &host_bytes),
        "sizing the QR factors");
    const DeviceBuffer<std::byte> device_work(gpu.queue(), device_bytes);
    std::vector<std::byte> host_work(host_bytes);
    check(cusolverDnXgeqrf(gpu.solver(), parameters.get(), m_, n_, kDataType<S>, qr_.data(), m_, kDataType<S>,
                           factors_.data(), kDataType<S>, device_work.data(), device_bytes, host_work.data(),
                           host_bytes, status_.data()),
          "factoring by reflections");
    gpu_runtime().synchronize(gpu.queue());
  }

  [[nodiscard]] Triangle<T> triangle() const override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    BasicMatrix<T> r(n_, n_);
    const DeviceBuffer<S> top(gpu_.queue(), r.values().size());
    gpu::copy<S>(gpu_.stream(), {qr_.data(), n_, n_, 1, m_}, column_major(top.data(), n_, n_));
    top.download({reinterpret_cast<S*>(r.data()), top.size()});
    for (Index j = 0; j < n_; ++j) std::fill_n(&r(j, j) + 1, n_ - 1 - j, T{});
    return Triangle<T>(std::move(r));
  }

  void multiply(Side side, MatrixView<T> c) const override {
    if (c.columns == 0) return;
    const auto op = side == Side::kPlain ? CUBLAS_OP_N : kIsComplex<T> ? CUBLAS_OP_C : CUBLAS_OP_T;
    const auto count = static_cast<int>(c.columns);
    change_on_gpu(gpu_, c, [&](auto* columns) {
      int size = 0;
      check(by_type<T>(cusolverDnDormqr_bufferSize, cusolverDnZunmqr_bufferSize)(
                gpu_.solver(), CUBLAS_SIDE_LEFT, op, m_, count, n_, for_blas(qr_.data()), m_,
                for_blas(factors_.data()), columns, m_, &size),
            "sizing the reflections");
      const DeviceBuffer<S> work(gpu_.queue(), size);
      check(by_type<T>(cusolverDnDormqr, cusolverDnZunmqr)(
                gpu_.solver(), CUBLAS_SIDE_LEFT, op, m_, count, n_, for_blas(qr_.data()), m_,
                for_blas(factors_.data()), columns, m_, for_blas(work.data()), size, status_.data()),
            "applying the reflections");
    });
  }

 private:
  const Gpu& gpu_;
  int m_;
  int n_;
  DeviceBuffer<S> qr_;
  DeviceBuffer<S> factors_;  ///< LAPACK's tau.
  DeviceBuffer<int> status_;
};

}  // namespace headroom::linear::least_squares

// cuSOLVER's FP64 LU, for complex matrices and as the last resort.
#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "linear/dense/cuda/factor/diagonal.hpp"
#include "linear/dense/cuda/factor/factors.hpp"
#include "linear/dense/cuda/factor/getrs.hpp"

namespace headroom::linear::gpu {
namespace {

/// Row i of the factors is row order[i] of the matrix. LAPACK's pivots count from 1.
std::vector<int> order_after(const std::vector<std::int64_t>& pivots) {
  std::vector<int> order(pivots.size());
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = 0; i < order.size(); ++i) {
    // A column of NaNs, after an overflow, has no pivot.
    if (const auto row = static_cast<std::size_t>(pivots[i] - 1); row < order.size())
      std::swap(order[i], order[row]);
  }
  return order;
}

template <class T>
class CusolverFactors final : public Factors {
 public:
  CusolverFactors(const Gpu& gpu, const ScaledView& a)
      : gpu_(gpu), n_(a.matrix.rows), memory_(gpu.queue(), n_ * n_), order_(gpu.queue(), n_) {
    constexpr cudaDataType kType = kDataType<T>;
    const SolverParameters parameters = make_solver_parameters();
    const DeviceBuffer<std::int64_t> pivots(gpu.queue(), n_);
    const DeviceBuffer<int> status(gpu.queue(), 1);
    scale(gpu.stream(), a, lu());
    std::size_t device_bytes = 0;
    std::size_t host_bytes = 0;
    check(cusolverDnXgetrf_bufferSize(gpu.solver(), parameters.get(), n_, n_, kType, memory_.data(), n_,
                                      kType, &device_bytes, &host_bytes),
          "sizing the FP64 factors");
    const DeviceBuffer<std::byte> device_work(gpu.queue(), device_bytes);
    std::vector<std::byte> host_work(host_bytes);
    check(cusolverDnXgetrf(gpu.solver(), parameters.get(), n_, n_, kType, memory_.data(), n_, pivots.data(),
                           kType, device_work.data(), device_bytes, host_work.data(), host_bytes,
                           status.data()),
          "factoring in FP64");
    zero_pivot_ = status.download().front() != 0;
    order_.upload(order_after(pivots.download()));
  }

  void solve(Side side, View b, Block x) override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    if (std::cmp_less(work_.size(), n_ * b.columns)) work_ = DeviceBuffer<T>(gpu_.queue(), n_ * b.columns);
    getrs(gpu_, lu(), order_.data(), side, b, x, column_major(work_.data(), n_, b.columns));
  }

  [[nodiscard]] bool has_zero_pivot() const override { return zero_pivot_; }

  [[nodiscard]] Determinant determinant() override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    return determinant_of(download_diagonal(gpu_, lu(), 0, n_), order_.download());
  }

 private:
  [[nodiscard]] MatrixView<T> lu() const { return column_major(memory_.data(), n_, n_); }

  const Gpu& gpu_;
  Index n_;
  DeviceBuffer<T> memory_;
  DeviceBuffer<int> order_;
  DeviceBuffer<T> work_;
  bool zero_pivot_ = false;
};

}  // namespace

std::unique_ptr<Factors> factor_with_cusolver(const Gpu& gpu, const ScaledView& a, const Report& report) {
  report(0);
  if (a.matrix.type.is_complex) return std::make_unique<CusolverFactors<Complex<double>>>(gpu, a);
  return std::make_unique<CusolverFactors<double>>(gpu, a);
}

}  // namespace headroom::linear::gpu

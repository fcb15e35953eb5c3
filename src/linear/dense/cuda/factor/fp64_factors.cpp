#include <algorithm>
#include <cstddef>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

#include "linear/dense/cuda/factor/factors.hpp"
#include "linear/dense/cuda/factor/getrs.hpp"
#include "linear/dense/cuda/vectors.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::gpu {
namespace {

using Parameters = cuda::Owned<cusolverDnParams_t, cusolverDnDestroyParams>;

Parameters make_parameters() {
  cusolverDnParams_t parameters = nullptr;
  check(cusolverDnCreateParams(&parameters), "starting cuSOLVER");
  return Parameters(parameters);
}

/// Row i of the factors is row order[i] of the matrix. LAPACK's pivots count from 1.
std::vector<int> order_after(const std::vector<int>& pivots) {
  std::vector<int> order(pivots.size());
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = 0; i < order.size(); ++i) {
    // A column of NaNs, after an overflow, has no pivot.
    if (const auto row = static_cast<std::size_t>(pivots[i] - 1); row < order.size())
      std::swap(order[i], order[row]);
  }
  return order;
}

class Fp64Factors final : public Factors {
 public:
  Fp64Factors(const Gpu& gpu, const ScaledView& a)
      : gpu_(gpu), n_(real_rows(a.matrix)), lu_(gpu.queue(), n_ * n_), order_(gpu.queue(), n_) {
    const Parameters parameters = make_parameters();
    const DeviceBuffer<std::int64_t> pivots(gpu.queue(), n_);
    const DeviceBuffer<int> status(gpu.queue(), 1);
    scale(gpu.stream(), a, column_major(lu_.data(), n_, n_));
    std::size_t device_bytes = 0;
    std::size_t host_bytes = 0;
    check(cusolverDnXgetrf_bufferSize(gpu.solver(), parameters.get(), n_, n_, CUDA_R_64F, lu_.data(), n_,
                                      CUDA_R_64F, &device_bytes, &host_bytes),
          "sizing the FP64 factors");
    const DeviceBuffer<std::byte> device_work(gpu.queue(), device_bytes);
    std::vector<std::byte> host_work(host_bytes);
    check(cusolverDnXgetrf(gpu.solver(), parameters.get(), n_, n_, CUDA_R_64F, lu_.data(), n_, pivots.data(),
                           CUDA_R_64F, device_work.data(), device_bytes, host_work.data(), host_bytes,
                           status.data()),
          "factoring in FP64");
    zero_pivot_ = status.download().front() != 0;
    std::ranges::copy(pivots.download(), std::back_inserter(pivots_));
    order_.upload(order_after(pivots_));
  }

  void solve(Side side, View b, Block x) override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    if (std::cmp_less(work_.size(), n_ * b.columns))
      work_ = DeviceBuffer<double>(gpu_.queue(), n_ * b.columns);
    getrs(gpu_, column_major(lu_.data(), n_, n_), order_.data(), side, b, x,
          column_major(work_.data(), n_, b.columns));
  }

  [[nodiscard]] bool has_zero_pivot() const override { return zero_pivot_; }

  /// For a complex matrix it is that of the real form.
  [[nodiscard]] Determinant determinant() override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    const DeviceBuffer<double> diagonal(gpu_.queue(), n_);
    scale(gpu_.stream(), {.matrix = View{lu_.data(), n_, 1, n_ + 1, n_}},
          column_major(diagonal.data(), n_, 1));
    Determinant product;
    for (const double pivot : diagonal.download()) product.multiply(pivot);
    product.swap_rows(pivots_, 1);
    return product;
  }

 private:
  const Gpu& gpu_;
  Index n_;
  DeviceBuffer<double> lu_;
  DeviceBuffer<int> order_;
  DeviceBuffer<double> work_;
  std::vector<int> pivots_;
  bool zero_pivot_ = false;
};

}  // namespace

std::unique_ptr<Factors> factor_fp64(const Gpu& gpu, const ScaledView& a, const Report& report) {
  report(0);
  return std::make_unique<Fp64Factors>(gpu, a);
}

}  // namespace headroom::linear::gpu

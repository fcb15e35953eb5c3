#include "linear/refine/symmetric.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "linear/check/acceptance.hpp"
#include "linear/scaling.hpp"

namespace headroom::linear {
namespace {

// The driver works with R A C, which is not symmetric. These factors are of S A S, whose diagonal is near 1,
// and vectors are carried between the two on the way in and out.
class SymmetricFactors final : public Factors {
 public:
  SymmetricFactors(Kernels& kernels, const System& system)
      : kernels_(kernels), scales_(kernels), work_(kernels) {
    std::vector<double> symmetric = system.diagonal();
    std::ranges::transform(symmetric, symmetric.begin(),
                           [](double entry) { return unit_scale(std::sqrt(entry)); });
    std::vector<double> all = symmetric;
    for (const Side side : {Side::kPlain, Side::kTransposed}) {
      std::ranges::transform(symmetric, system.equation_scales(side).on_host(), std::back_inserter(all),
                             std::divides());
    }
    scales_.assign(all);
    exponent_ = -exponent_of(std::span(all).subspan(symmetric.size()), system.is_complex() ? 2 : 1);
  }

  bool factor(Coefficients& a, const Rung& rung, const Report& report) {
    inner_ = a.factor(rung, {scales_.data(), scales_.data()}, report);
    return inner_ != nullptr;
  }

  void solve(Side side, View b, Block x) override {
    const double* from_rows = scales_.data() + b.rows;
    const double* from_columns = from_rows + b.rows;
    if (side == Side::kTransposed) std::swap(from_rows, from_columns);
    const Block scaled_b = work_.blocks(b.rows, b.columns);
    kernels_.scale({.matrix = b, .row_scales = from_rows}, scaled_b);
    inner_->solve(Side::kPlain, scaled_b, x);
    kernels_.scale({.matrix = x, .row_scales = from_columns}, x);
  }

  [[nodiscard]] Determinant determinant() override {
    Determinant product = inner_->determinant();
    product.multiply_by_power_of_two(exponent_);
    return product;
  }

 private:
  Kernels& kernels_;
  Array scales_;  ///< S, S / R and S / C.
  Array work_;
  std::int64_t exponent_ = 0;  ///< Of the determinant of R C / S^2.
  std::unique_ptr<Factors> inner_;
};

}  // namespace

bool is_hermitian(Kernels& kernels, const System& system) {
  const Index n = system.order();
  Array memory(kernels);
  const Block x = memory.blocks(n, 1, 4);
  // Under these scales each term of a positive definite matrix counts as it does in the determinant.
  std::vector<double> weights = probe(n);
  for (Index i = 0; i < n; ++i) weights[i] *= unit_scale(std::sqrt(system.diagonal()[i]));
  kernels.copy(weights.data(), x.data, n);
  system.unscaled().multiply_with_sizes(Side::kPlain, x, later_block(x, 1), later_block(x, 2));
  system.unscaled().multiply(Side::kTransposed, x, later_block(x, 3));
  const std::vector<double> all = download(kernels, x.data, 4 * n);
  for (Index i = 0; i < n; ++i) {
    if (!(std::abs(all[n + i] - all[3 * n + i]) <= tolerance(0) * all[2 * n + i])) return false;
  }
  return true;
}

std::unique_ptr<Factors> factor_positive_definite(Kernels& kernels, const System& system, const Rung& rung,
                                                  const Report& report) {
  auto factors = std::make_unique<SymmetricFactors>(kernels, system);
  return factors->factor(system.unscaled(), rung, report) ? std::move(factors) : nullptr;
}

}  // namespace headroom::linear

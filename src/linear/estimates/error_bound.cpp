#include "linear/estimates/error_bound.hpp"

#include <algorithm>
#include <cmath>

#include "linear/check/acceptance.hpp"
#include "linear/estimates/host_vectors.hpp"

namespace headroom::linear {

ForwardErrorBound::ForwardErrorBound(Kernels& kernels, System& system, Side side, double rounding)
    : kernels_(kernels),
      system_(system),
      side_(side),
      rounding_(rounding),
      x_(system.order()),
      b_(x_),
      residual_(x_) {}

void ForwardErrorBound::raise_to(Block block, const Refiner& refiner, std::span<const Index> columns,
                                 const auto& weight, Vector& largest) const {
  const Index n = system_.order();
  const Vector values = download(kernels_, block.data, n * block.columns);
  for (const Index k : columns) {
    if (refiner.norms()[k].caller_x == 0) continue;
    const long double scale = weight(k) / refiner.norms()[k].caller_x;
    const double* column = &values[k * n];
    for (Index i = 0; i < n; ++i) {
      const double magnitude = system_.is_complex() ? modulus(column[i], column[i ^ 1]) : std::abs(column[i]);
      largest[i] = std::max(largest[i], static_cast<double>(magnitude * scale));
    }
  }
}

void ForwardErrorBound::add(const Refiner& refiner, std::span<const Index> columns) {
  const auto one = [](Index /*k*/) { return 1.0; };
  raise_to(refiner.x(), refiner, columns, one, x_);
  raise_to(refiner.b(), refiner, columns, one, b_);
  raise_to(refiner.residual(), refiner, columns, one, residual_);
}

void ForwardErrorBound::add(const Refiner& refiner, const Polisher& polisher,
                            std::span<const Index> columns) {
  const auto scale = [&](Index k) { return polisher.scale(k); };
  raise_to(polisher.corrections().x(), refiner, columns, scale, x_);
  raise_to(polisher.corrections().b(), refiner, columns, scale, b_);
  raise_to(polisher.corrections().residual(), refiner, columns, scale, residual_);
  // The doubled residual has its own rounding.
  raise_to(refiner.x(), refiner, columns, [](Index /*k*/) { return kRoundoff; }, x_);
}

double ForwardErrorBound::estimate(const Operator& inverse) const {
  const Index n = system_.order();
  Vector slack = system_.multiply_magnitudes(side_, x_);
  for (Index i = 0; i < n; ++i) slack[i] = residual_[i] + rounding_ * (slack[i] + b_[i]);
  const double largest_slack = max_norm(slack);
  if (largest_slack == 0) return 0;
  for (double& entry : slack) entry /= largest_slack;
  const Scales& unknowns = system_.unknown_scales(side_);
  Vector weights = unknowns.on_host();
  for (double& entry : weights) entry /= unknowns.largest();

  const double norm = estimate_norm(n, [&](Side inner, Vector vector) {
    const bool plain = inner == Side::kPlain;
    vector = transform(std::move(vector), plain ? slack : weights, std::multiplies());
    // Low-precision factors need a right-hand side near 1.
    const double size = max_norm(vector);
    if (size == 0) return vector;
    for (double& entry : vector) entry /= size;
    return transform(inverse(compose(side_, inner), std::move(vector)), plain ? weights : slack,
                     [size](double entry, double weight) { return entry * weight * size; });
  });
  return norm * (largest_slack * unknowns.largest());
}

}  // namespace headroom::linear

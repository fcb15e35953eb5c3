#include "linear/estimates/conditioning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "linear/check/acceptance.hpp"
#include "linear/estimates/host_vectors.hpp"
#include "linear/scaling.hpp"

namespace headroom::linear {
namespace {

constexpr double kLargestStableBackwardError = 1e-10;
// The factors' own rounding can hold the estimate for an exactly singular matrix this far below the limit.
constexpr double kDoubtfulCondition = kSingularCondition / 1024;

Operator through_device(Kernels& kernels, std::function<void(Side, View, Block)> operation) {
  return [&kernels, operation = std::move(operation)](Side side, const Vector& vector) {
    Array memory(kernels);
    const Block in = memory.blocks(std::ssize(vector), 1, 2);
    kernels.copy(vector.data(), in.data, in.rows);
    operation(side, in, later_block(in, 1));
    return download(kernels, later_block(in, 1).data, in.rows);
  };
}

// Refining a solution of Ax = 0 shrinks it to nothing, unless it holds a null vector.
bool survives_refinement(Vector x, const Operator& matrix, const Operator& inverse) {
  constexpr int kSteps = 3;
  constexpr double kSurvivingShare = 0.01;
  const double start = max_norm(x);
  for (int step = 0; step < kSteps; ++step) {
    x = transform(x, inverse(Side::kPlain, matrix(Side::kPlain, x)), std::minus());
  }
  return max_norm(x) >= kSurvivingShare * start;
}

// Multiplies the column scales by `weights`, which gives the rows these `sizes`. A common factor is free, and
// is chosen to keep both the row and the column scales within FP64's range.
std::optional<Equilibration> centered(const System& system, const Vector& weights, const Vector& sizes) {
  constexpr int kWidestRange = 2000;
  const Vector& columns = system.unknown_scales(Side::kPlain).on_host();
  const Vector& rows = system.equation_scales(Side::kPlain).on_host();
  std::vector<int> exponents;
  for (std::size_t i = 0; i < weights.size(); ++i)
    exponents.push_back(std::ilogb(weights[i]) + std::ilogb(columns[i]));
  for (std::size_t i = 0; i < sizes.size(); ++i)
    exponents.push_back(std::ilogb(std::max(sizes[i], DBL_MIN)) - std::ilogb(rows[i]));
  const auto [least, most] = std::ranges::minmax(exponents);
  if (most - least > kWidestRange) return std::nullopt;
  Equilibration result;
  for (std::size_t i = 0; i < weights.size(); ++i)
    result.columns.push_back(std::ldexp(1.0, exponents[i] - (least + most) / 2));
  return result;
}

}  // namespace

Operator rough_inverse(Kernels& kernels, Factors& factors) {
  return through_device(kernels, [&factors](Side side, View b, Block x) { factors.solve(side, b, x); });
}

double estimate_condition(const System& system, Side side, const Operator& inverse) {
  return system.norm(side) * estimate_norm(system.order(), [&](Side inner, Vector vector) {
           return inverse(compose(side, inner), std::move(vector));
         });
}

Regularity judge_regularity(Kernels& kernels, System& system, Factors& fp64_factors) {
  if (fp64_factors.has_zero_pivot())
    return {.singular = "the matrix is singular: its FP64 factors have a zero pivot"};
  const Operator inverse = rough_inverse(kernels, fp64_factors);
  const Operator matrix =
      through_device(kernels, [&](Side side, View x, Block y) { system.multiply(side, x, y); });

  const Vector b = probe(system.order());
  const Vector x = inverse(Side::kPlain, b);
  const double residual = max_norm(transform(b, matrix(Side::kPlain, x), std::minus()));
  const double amplification = system.norm(Side::kPlain) * max_norm(x);
  if (!(residual / amplification <= kLargestStableBackwardError)) return {};
  if (std::max(residual, amplification * kRoundoff) <= probe_goal(system.order()))
    return {.is_regular = true};

  const double condition = estimate_condition(system, Side::kPlain, inverse);
  if (condition >= kSingularCondition ||
      (condition >= kDoubtfulCondition && survives_refinement(x, matrix, inverse))) {
    return {.singular = fmt::format(
                "the matrix is singular to FP64 precision: its condition after scaling is at least {:.1e}",
                condition)};
  }
  return {.is_regular = true};
}

bool is_surely_regular(Kernels& kernels, System& system, Factors& fp64_factors) {
  constexpr int kProbes = 3;
  const Index n = system.order();
  Array memory(kernels);
  const Block b = memory.blocks(n, kProbes, 3);
  const Block x = later_block(b, 1);
  const Block residual = later_block(b, 2);
  for (int k = 0; k < kProbes; ++k) kernels.copy(probe(n, k).data(), &b(0, k), n);
  fp64_factors.solve(Side::kPlain, b, x);
  system.multiply(Side::kPlain, x, residual);
  kernels.subtract_from(b, residual);
  const double goal = probe_goal(n, kProbes);
  if (!(max_norm(download(kernels, residual.data, n * kProbes)) <= goal)) return false;
  return system.norm(Side::kPlain) * max_norm(download(kernels, x.data, n * kProbes)) * kRoundoff <= goal ||
         estimate_condition(system, Side::kPlain, rough_inverse(kernels, fp64_factors)) <
             kSingularCondition / 16;
}

std::optional<Equilibration> columns_first(const System& system) {
  constexpr double kLeastDifference = 16;
  Vector columns = column_scales_of(system.unscaled());
  const auto [least, most] =
      std::ranges::minmax(transform(columns, system.unknown_scales(Side::kPlain).on_host(), std::divides()));
  if (most < kLeastDifference * least) return std::nullopt;
  return Equilibration{.columns = std::move(columns)};
}

// No scaling takes the condition below the spectral radius of |inverse| |A|, and its Perron vector reaches
// that (Bauer). Power iteration finds the vector, with random signs in place of the inverse's magnitudes.
std::optional<Equilibration> scaled_by_inverse(Kernels& kernels, System& system, Factors& fp64_factors) {
  constexpr int kRounds = 4;
  constexpr int kSamples = 3;
  constexpr double kSmallestWeight = 0x1p-1000;
  if (fp64_factors.has_zero_pivot()) return std::nullopt;
  const Operator inverse = rough_inverse(kernels, fp64_factors);
  const Index n = system.order();
  Vector weights(n, 1.0);
  Vector sizes = system.multiply_magnitudes(Side::kPlain, weights);
  for (int round = 0; round < kRounds; ++round) {
    // The new weights are added to the old, since the exact ones never fall and rounded ones may vanish.
    for (int sample = 0; sample < kSamples; ++sample) {
      Vector b = sizes;
      for (Index i = 0; i < n; ++i) b[i] *= random_uniform(round * kSamples + sample, i);
      const Vector x = inverse(Side::kPlain, std::move(b));
      for (Index i = 0; i < n; ++i)
        weights[i] += system.is_complex() ? modulus(x[i], x[i ^ 1]) : std::abs(x[i]);
    }
    const double largest = max_norm(weights);
    if (!std::isnormal(largest)) return std::nullopt;
    for (double& weight : weights) weight = 0.5 / unit_scale(std::max(weight / largest, kSmallestWeight));
    sizes = system.multiply_magnitudes(Side::kPlain, weights);
  }
  const double condition = estimate_norm(n, [&](Side side, Vector vector) {
    if (side == Side::kPlain)
      return transform(inverse(side, transform(std::move(vector), sizes, std::multiplies())), weights,
                       std::divides());
    return transform(inverse(side, transform(std::move(vector), weights, std::divides())), sizes,
                     std::multiplies());
  });
  if (!(condition < kDoubtfulCondition)) return std::nullopt;
  return centered(system, weights, sizes);
}

}  // namespace headroom::linear

#include "tools/payoff/fit.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>

namespace headroom::tools {
namespace {

using Vector = std::vector<double>;

/// Plain least squares by Gram-Schmidt. Nothing where the columns depend on each other.
std::optional<Vector> least_squares(std::vector<Vector> columns, const Vector& target) {
  constexpr double kDependent = 1e-7;
  const std::size_t count = columns.size();
  std::vector<Vector> upper(count, Vector(count));
  Vector solution(count);
  for (std::size_t j = 0; j < count; ++j) {
    Vector& column = columns[j];
    const double length = std::sqrt(weighted_sum(column, column));
    for (std::size_t k = 0; k < j; ++k) {
      upper[k][j] = weighted_sum(columns[k], column);
      for (std::size_t i = 0; i < column.size(); ++i) column[i] -= upper[k][j] * columns[k][i];
    }
    upper[j][j] = std::sqrt(weighted_sum(column, column));
    if (!(upper[j][j] > kDependent * length)) return std::nullopt;
    for (double& entry : column) entry /= upper[j][j];
    solution[j] = weighted_sum(column, target);
  }
  for (std::size_t j = count; j-- > 0;) {
    for (std::size_t k = j + 1; k < count; ++k) solution[j] -= upper[j][k] * solution[k];
    solution[j] /= upper[j][j];
  }
  return solution;
}

/// Fits only the terms whose bits are set. It is empty if a coefficient would be negative.
std::optional<Vector> fit_subset(std::span<const Sample> samples, unsigned subset) {
  std::vector<std::size_t> terms;
  std::vector<Vector> columns;
  Vector coefficients(samples.front().amounts.size());
  for (std::size_t term = 0; term < coefficients.size(); ++term) {
    if ((subset >> term & 1U) == 0) continue;
    terms.push_back(term);
    Vector& column = columns.emplace_back();
    for (const Sample& sample : samples)
      column.push_back(sample.weight * sample.amounts[term] / sample.seconds);
    // A term that only one sample informs would swallow that sample's error.
    if (samples.size() > 1 && std::ranges::count_if(column, [](double amount) { return amount != 0; }) < 2)
      return std::nullopt;
  }
  Vector target;
  for (const Sample& sample : samples) target.push_back(sample.weight);
  const auto solution = least_squares(std::move(columns), target);
  if (!solution || std::ranges::min(*solution) < 0) return std::nullopt;
  for (std::size_t i = 0; i < terms.size(); ++i) coefficients[terms[i]] = (*solution)[i];
  return coefficients;
}

double squared_error(std::span<const Sample> samples, const Vector& coefficients) {
  double sum = 0;
  for (const Sample& sample : samples)
    sum += std::pow(sample.weight * (weighted_sum(coefficients, sample.amounts) / sample.seconds - 1), 2);
  return sum;
}

}  // namespace

// The constrained optimum is the plain one of some subset of the terms, and there are few subsets.
std::vector<double> fit_non_negative(std::span<const Sample> samples) {
  constexpr double kRounding = 1e-12;
  const auto most_terms = std::max<std::ptrdiff_t>(1, std::ssize(samples) - 1);
  Vector best(samples.front().amounts.size());
  double least = HUGE_VAL;
  for (unsigned subset = 1; subset < 1U << best.size(); ++subset) {
    const auto coefficients =
        std::popcount(subset) <= most_terms ? fit_subset(samples, subset) : std::nullopt;
    if (const double error = coefficients ? squared_error(samples, *coefficients) : HUGE_VAL;
        error < least - kRounding) {
      least = error;
      best = *coefficients;
    }
  }
  return best;
}

std::vector<double> predict_left_out(std::span<const Sample> samples) {
  Vector predictions;
  for (std::ptrdiff_t out = 0; samples.size() > 1 && out < std::ssize(samples); ++out) {
    std::vector<Sample> others(samples.begin(), samples.end());
    others.erase(others.begin() + out);
    predictions.push_back(weighted_sum(fit_non_negative(others), samples[out].amounts));
  }
  return predictions;
}

double weighted_sum(std::span<const double> coefficients, std::span<const double> amounts) {
  return std::inner_product(coefficients.begin(), coefficients.end(), amounts.begin(), 0.0);
}

}  // namespace headroom::tools

#include "linear/generate.hpp"

#include <cmath>

#include "base/random.hpp"

namespace headroom::linear {
double singular_value(Spectrum spectrum, double condition, Index index, Index n) {
  if (index == 0) return 1;
  if (index == n - 1) return 1 / condition;
  const double position = static_cast<double>(index) / static_cast<double>(n - 1);
  switch (spectrum) {
    case Spectrum::kArithmetic:
      return 1 - position * (1 - 1 / condition);
    case Spectrum::kGeometric:
      return std::pow(condition, -position);
    case Spectrum::kLogUniform:
      return std::pow(condition, -(random_uniform(n, index) + 1) / 2);
    case Spectrum::kClustered:
      break;
  }
  return 1;
}

Matrix uniform_matrix(Index rows, Index columns, std::uint64_t seed) {
  Matrix matrix(rows, columns);
  double* entries = matrix.data();
#pragma omp parallel for
  for (Index i = 0; i < rows * columns; ++i) entries[i] = random_uniform(seed, i);
  return matrix;
}

Matrix dominant_matrix(Index n, std::uint64_t seed) {
  Matrix matrix = uniform_matrix(n, n, seed);
  for (Index i = 0; i < n; ++i) matrix(i, i) += static_cast<double>(n);
  return matrix;
}

}  // namespace headroom::linear

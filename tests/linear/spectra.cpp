#include "linear/spectra.hpp"

#include <cblas.h>
#include <lapacke.h>

#include <vector>

#include "base/random.hpp"

namespace headroom::linear {
namespace {

Matrix orthogonal_matrix(Index n, std::uint64_t seed) {
  Matrix q(n, n);
  for (Index i = 0; i < n * n; ++i) q.data()[i] = random_normal(seed, i);
  std::vector<double> reflectors(n);
  const auto order = static_cast<int>(n);
  LAPACKE_dgeqrf(LAPACK_COL_MAJOR, order, order, q.data(), order, reflectors.data());
  LAPACKE_dorgqr(LAPACK_COL_MAJOR, order, order, order, q.data(), order, reflectors.data());
  return q;
}

Matrix compose(Matrix left, Spectrum spectrum, double condition, const Matrix& right) {
  const auto n = static_cast<int>(left.rows());
  for (int j = 0; j < n; ++j) cblas_dscal(n, singular_value(spectrum, condition, j, n), &left(0, j), 1);
  Matrix product(n, n);
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, n, n, n, 1, left.data(), n, right.data(), n, 0,
              product.data(), n);
  return product;
}

}  // namespace

Matrix general_matrix(Index n, Spectrum spectrum, double condition, std::uint64_t seed) {
  return compose(orthogonal_matrix(n, 2 * seed), spectrum, condition, orthogonal_matrix(n, 2 * seed + 1));
}

Matrix positive_definite_matrix(Index n, Spectrum spectrum, double condition, std::uint64_t seed) {
  const Matrix vectors = orthogonal_matrix(n, seed);
  Matrix matrix = compose(vectors.to(Device::cpu()), spectrum, condition, vectors);
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < j; ++i) matrix(i, j) = matrix(j, i);
  }
  return matrix;
}

}  // namespace headroom::linear

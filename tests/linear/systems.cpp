#include "linear/systems.hpp"

#include <gtest/gtest.h>
#include <lapacke.h>

#include <cmath>
#include <limits>

#include "linear/check/reference.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "linear/dense/dense.hpp"
#include "linear/generate.hpp"
#include "linear/refine/system.hpp"

namespace headroom::test {

using linear::Index;
using linear::View;

Matrix product(View a, View x) {
  Matrix b(a.rows, x.columns);
  for (Index k = 0; k < x.columns; ++k) {
    linear::store_column(linear::complex_product(a, linear::columns_of(x, k, 1)),
                         linear::columns_of(b.view(), k, 1));
  }
  return b;
}

double forward_error(View x, View exact) {
  double worst = 0;
  for (Index k = 0; k < x.columns; ++k) {
    double error = 0;
    double size = 0;
    for (Index i = 0; i < x.rows; ++i) {
      if (!std::isfinite(x(i, k))) return std::numeric_limits<double>::infinity();
      error = std::max(error, std::abs(x(i, k) - exact(i, k)));
      size = std::max(size, std::abs(x(i, k)));
    }
    if (error > 0) worst = std::max(worst, error / size);
  }
  return worst;
}

SolveInfo expect_accepted(View a, SolveOptions options, Index columns) {
  const Matrix exact = linear::uniform_matrix(a.rows, columns, 7);
  const Matrix b = product(a, exact);
  options.estimate_error = true;
  const Solution solution = solve(a, b, options);
  const auto check = linear::check_solution(a, b, solution.x, columns).given(solution.info);
  EXPECT_TRUE(check.passed) << check.scaled_residual << " against " << check.tolerance;
  EXPECT_LE(solution.info.backward_error, check.tolerance);
  EXPECT_LE(forward_error(solution.x, exact), solution.info.forward_error_bound.value());
  return solution.info;
}

double equilibrated_condition(View a) {
  const auto kernels = linear::open_cpu_kernels(0);
  Matrix copy(a.rows, a.rows);
  const linear::System system(*kernels, std::make_unique<linear::DenseCoefficients>(*kernels, a));
  const auto side = linear::Side::kPlain;
  kernels->scale({a, system.equation_scales(side).data(), system.unknown_scales(side).data()}, copy.view());
  const auto n = static_cast<int>(a.rows);
  const double norm = LAPACKE_dlange(LAPACK_COL_MAJOR, 'I', n, n, copy.data(), n);
  std::vector<int> pivots(n);
  LAPACKE_dgetrf(LAPACK_COL_MAJOR, n, n, copy.data(), n, pivots.data());
  LAPACKE_dgetri(LAPACK_COL_MAJOR, n, copy.data(), n, pivots.data());
  return norm * LAPACKE_dlange(LAPACK_COL_MAJOR, 'I', n, n, copy.data(), n);
}

Matrix matrix_of(Index n, const std::function<double(Index, Index)>& entry_at) {
  Matrix matrix(n, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < n; ++i) matrix(i, j) = entry_at(i, j);
  }
  return matrix;
}

}  // namespace headroom::test

// Systems with a known solution, and what every accepted answer must satisfy.
#pragma once

#include "headroom/solve.hpp"
#include "linear/check/reference.hpp"
#include "linear/views.hpp"

namespace headroom::test {

/// A x in extended precision, rounded once.
Matrix product(linear::View a, linear::View x);

inline Matrix row_sums(linear::View a) {
  Matrix b(a.rows, 1);
  linear::store_row_sums(a, b.view());
  return b;
}

/// The largest, over the columns, of |x - exact| / |x|.
double forward_error(linear::View x, linear::View exact);

/// Solves for a random x, and expects the reference check to pass and the true error to be within the bound.
SolveInfo expect_accepted(linear::View a, SolveOptions options, linear::Index columns = 1);

/// The infinity-norm condition number of the equilibrated matrix, from LAPACK's explicit inverse.
double equilibrated_condition(linear::View a);

Matrix matrix_of(linear::Index n, const std::function<double(linear::Index, linear::Index)>& entry_at);

}  // namespace headroom::test

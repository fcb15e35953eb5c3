// The reference's plain loops in extended precision, with each rank on its piece.
#pragma once

#include "linear/check/reference.hpp"
#include "matrix.hpp"

namespace headroom::mpi {

/// As linear::check_solution, for whole b and x.
linear::SolutionCheck check_solution(const DistributedMatrix& a, const AnyView& b, const AnyView& x);

/// A * 1, rounded once.
void store_row_sums(const DistributedMatrix& a, const AnyOutput& b);

}  // namespace headroom::mpi

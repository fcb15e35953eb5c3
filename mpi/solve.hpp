#pragma once

#include "headroom/solve.hpp"
#include "matrix.hpp"

namespace headroom::mpi {

/// Sets the threads of this rank's passes and of ScaLAPACK's BLAS, for the rest of the process. Returns their
/// number, which a limit on memory may lower.
int use_threads(int threads);

/// The library's driver on a distributed matrix. Every rank passes the same whole b, and gets the same x.
SolveInfo solve(const DistributedMatrix& a, const AnyView& b, const AnyOutput& x,
                const SolveOptions& options);

}  // namespace headroom::mpi

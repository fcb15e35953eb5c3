#pragma once

#include <memory>

#include "linear/kernels.hpp"
#include "matrix.hpp"

namespace headroom::mpi {

/// ScaLAPACK's factors, in the matrix's own memory and precision. They solve for whole vectors.
std::unique_ptr<linear::Factors> factor_lu(DistributedMatrix a);
/// Null when a pivot is not positive.
std::unique_ptr<linear::Factors> factor_cholesky(DistributedMatrix a);

}  // namespace headroom::mpi

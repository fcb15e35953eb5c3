// Cholesky factors, for a matrix that looks positive definite. It need not really be: residuals come
// from the matrix itself, so a wrong guess only costs an attempt.
#pragma once

#include <memory>

#include "linear/refine/system.hpp"

namespace headroom::linear {

/// Whether one that looks positive definite equals its adjoint to rounding, as a determinant from one
/// triangle needs.
bool is_hermitian(Kernels& kernels, const System& system);

/// Null when a pivot is not positive.
std::unique_ptr<Factors> factor_positive_definite(Kernels& kernels, const System& system, const Rung& rung,
                                                  const Report& report);

}  // namespace headroom::linear

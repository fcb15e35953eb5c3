// The blocking is done here, with the BLAS's panels and products, so that a long job can report and be
// stopped.
#pragma once

#include <memory>

#include "linear/kernels.hpp"

namespace headroom::linear::cpu {

/// With partial pivoting, in FP32 or FP64.
std::unique_ptr<Factors> factor_lu(const ScaledView& a, Factor factor, int threads, const Report& report);

/// Of one triangle, whose rows and columns have the same scales. Null when a pivot is not positive.
std::unique_ptr<Factors> factor_cholesky(ScaledView a, Factor factor, int threads, const Report& report);

}  // namespace headroom::linear::cpu

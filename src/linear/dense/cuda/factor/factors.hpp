#pragma once

#include <memory>

#include "linear/dense/cuda/gpu.hpp"
#include "linear/kernels.hpp"

namespace headroom::linear::gpu {

/// FP32 factors whose updates ran in any precision, or FP64 ones of a real matrix. Null when Cholesky meets a
/// pivot that is not positive.
std::unique_ptr<Factors> factor_blocked(const Gpu& gpu, const ScaledView& a, Decomposition decomposition,
                                        Factor factor, const Report& report);
double blocked_factor_bytes(const AnyView& a, Factor factor);

/// FP64 LU with partial pivoting.
std::unique_ptr<Factors> factor_with_cusolver(const Gpu& gpu, const ScaledView& a, const Report& report);

}  // namespace headroom::linear::gpu

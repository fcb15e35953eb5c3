#pragma once

#include <memory>

#include "linear/dense/cuda/gpu.hpp"
#include "linear/kernels.hpp"

namespace headroom::linear::gpu {

/// FP32 factors whose updates ran in a lower precision, or in FP32. Null when Cholesky meets a pivot that
/// is not positive.
std::unique_ptr<Factors> factor_low(const Gpu& gpu, const ScaledView& a, Decomposition decomposition,
                                    Factor factor, const Report& report);
double low_factor_bytes(Index n, Factor factor);

/// LU with partial pivoting, by cuSOLVER.
std::unique_ptr<Factors> factor_fp64(const Gpu& gpu, const ScaledView& a, const Report& report);

}  // namespace headroom::linear::gpu

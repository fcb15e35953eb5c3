#pragma once

#include "linear/dense/cuda/factor/products.hpp"
#include "linear/kernels.hpp"

namespace headroom::linear::gpu {

/// LU with no swaps. Cholesky is the same without square roots, A = L (D L'), from the upper triangle, so the
/// same substitution serves; it returns false as soon as a pivot is not positive.
bool eliminate_unpivoted(const Gpu& gpu, const Products& products, Rows a, Decomposition decomposition,
                         const Report& report);

}  // namespace headroom::linear::gpu

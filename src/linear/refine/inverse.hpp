// The inverse from FP64 factors, for the gradient of a determinant.
#pragma once

#include "linear/refine/system.hpp"

namespace headroom::linear {

/// Checking each column would cost more than finding it, so each block of `width` columns is checked by one
/// random combination of them. Returns false if that fails, or an entry is too large; x then holds nothing of
/// use.
bool invert(Kernels& kernels, System& system, Factors& factors, Index width, const AnyOutput& x,
            const std::function<void(double)>& progress);

}  // namespace headroom::linear

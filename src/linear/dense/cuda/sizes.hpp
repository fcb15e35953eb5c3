#pragma once

#include "linear/dense/cuda/gpu.hpp"
#include "linear/real_form.hpp"

namespace headroom::linear::gpu {

/// As Kernels::bound_sizes.
bool bound_sizes(const Gpu& gpu, const AnyView& a, View x, Block sizes);

}  // namespace headroom::linear::gpu

#pragma once

#include <memory>
#include <string>

#include "linear/kernels.hpp"

namespace headroom::linear {

/// 0 threads is all cores.
std::unique_ptr<Kernels> open_cpu_kernels(int threads);

/// "OpenBLAS, SkylakeX kernels". An OpenBLAS that is older than the CPU can pick kernels 4x too slow.
std::string describe_blas();

}  // namespace headroom::linear

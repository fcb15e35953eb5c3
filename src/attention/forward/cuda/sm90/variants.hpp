// The kernel on TMA and wgmma, for compute capability 9.0.
#pragma once

#include <optional>

#include "attention/forward/cuda/launch.hpp"

namespace headroom::attention::sm90 {

/// Whether the device and the build have the Hopper kernels.
bool is_loaded(int device);

/// The instance that suits the job. There is none unless the device and the build have this kernel, and TMA
/// can describe the tensors.
std::optional<gpu::Variant> variant_for(const Job& job, int device);

}  // namespace headroom::attention::sm90

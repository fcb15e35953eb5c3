// The mma.sync kernel, which runs on every card from Ampere on.
#pragma once

#include "attention/forward/cuda/launch.hpp"

namespace headroom::attention::sm80 {

/// The instance that suits the job.
gpu::Variant variant_for(const Job& job, int device);

}  // namespace headroom::attention::sm80

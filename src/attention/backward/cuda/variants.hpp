// The instances of the backward kernels that suit a job.
#pragma once

#include <optional>

#include "attention/backward/cuda/launch.hpp"

namespace headroom::attention::gpu::backward {

/// Whether the job takes the general kernels. That of the bias's gradient reads what those leave.
inline bool is_general(const BackwardJob& job) {
  return needs_general_kernel(job) || job.d_bias.data != nullptr;
}

namespace hopper {
/// There is none unless the device and the build have this kernel, and TMA can describe the tensors.
std::optional<Variant> variant_for(const BackwardJob& job, Side side, int device);
}  // namespace hopper

namespace portable {
Variant variant_for(const BackwardJob& job, Side side, int device);
}  // namespace portable

}  // namespace headroom::attention::gpu::backward

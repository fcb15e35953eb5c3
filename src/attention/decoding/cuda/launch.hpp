#pragma once

#include "attention/decoding/job.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::attention::decoding {

constexpr int kLargestGpuDim = 256;

/// Queues the append, the pieces and the merge. The queue's device must be current.
void launch(const Job& job, const GpuQueue& queue);

}  // namespace headroom::attention::decoding

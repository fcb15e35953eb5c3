// Each function only queues its kernels. The queue's device must be current.
#pragma once

#include "attention/decoding/step.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::attention::decoding {

/// A whole step: the append, the pieces and the merge.
void launch_pieces(const Job& step, const Scratch& scratch, const GpuQueue& queue);

/// Appends, and fills in the rotated queries and the key counts, where the scratch has them.
void launch_preparation(const Job& job, const Scratch& scratch, const GpuQueue& queue);

/// Follows attend's kernels.
void launch_finish(const Job& job, const Scratch& scratch, const GpuQueue& queue);

}  // namespace headroom::attention::decoding

// Causal attention with one thread a query.
#pragma once

#include <span>

#include "attention/forward/job.hpp"
#include "divergence_order.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::bench {

/// The job is BF16, with heads of kStudyDim, a key head for each and an `lse`. `order` lies on the GPU.
void launch_thread_per_query(const attention::Job& job, std::span<const Query> order, int longest,
                             const GpuQueue& queue);

}  // namespace headroom::bench

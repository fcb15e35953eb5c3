// The mma.sync kernel, which runs on every card from Ampere on.
#pragma once

#include <cuda_runtime.h>

#include "attention/forward/job.hpp"

namespace headroom::attention::sm80 {

constexpr int kLargestDim = 256;

/// The thread blocks of a launch.
std::int64_t block_count(const Job& job);

void prepare(const Job& job);
void launch(const Job& job, cudaStream_t stream);

}  // namespace headroom::attention::sm80

#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "runtime/gpu_runtime.hpp"

namespace headroom::cuda {

cudaMemoryType memory_type(const void* memory);

/// The driver moves pageable memory through one thread, at a fraction of the link's speed. For a large copy
/// between that and a GPU, many threads fill or empty one pinned buffer while others travel. It returns true
/// once an upload's last is on its way, or a download's has arrived. For any other copy it does nothing.
bool copy_in_stages(const GpuQueue& queue, void* to, const void* from, std::size_t bytes);

}  // namespace headroom::cuda

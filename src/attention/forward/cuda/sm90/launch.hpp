// The kernel on TMA and wgmma, for compute capability 9.0.
#pragma once

#include "attention/forward/job.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::attention::sm90 {

/// Whether the device runs this kernel, which takes a build with code for sm_90a.
bool is_loaded(int device);

/// Whether this kernel can take the job on that device, and is the better one for it.
bool suits(const Job& job, int device);

void prepare(const Job& job);
void launch(const Job& job, const GpuQueue& queue);

}  // namespace headroom::attention::sm90

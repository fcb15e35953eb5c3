#include "linear/kernels.hpp"

#include "linear/dense/cpu/kernels.hpp"

namespace headroom::linear {

std::unique_ptr<Kernels> open_kernels(const Execution& execution) {
  return execution.device.is_gpu() ? from_module<GpuKernelSource>().open(execution)
                                   : open_cpu_kernels(execution.threads);
}

}  // namespace headroom::linear

// What the driver of the backward pass asks of the CPU and of a GPU.
#pragma once

#include <string>
#include <string_view>

#include "attention/backward/job.hpp"
#include "runtime/execution.hpp"
#include "runtime/modules.hpp"

namespace headroom::attention {

/// Each function is as in `Kernels`.
class BackwardKernels {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "attend_backward";

  virtual ~BackwardKernels() = default;

  [[nodiscard]] virtual std::string obstacle(const BackwardJob& job) const = 0;
  virtual void prepare(const BackwardJob& job, const Execution& execution) const = 0;
  [[nodiscard]] virtual std::string_view run(const BackwardJob& job, const Execution& execution) const = 0;
};

const BackwardKernels& cpu_backward_kernels();

}  // namespace headroom::attention

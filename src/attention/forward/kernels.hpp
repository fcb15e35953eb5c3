// What the driver asks of the CPU and of a GPU.
#pragma once

#include <string>
#include <string_view>

#include "attention/forward/job.hpp"
#include "runtime/execution.hpp"
#include "runtime/modules.hpp"

namespace headroom::attention {

class Kernels {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "attend";

  virtual ~Kernels() = default;

  /// Why these kernels cannot take the job's types and shapes; empty when they can.
  [[nodiscard]] virtual std::string obstacle(const Job& job) const = 0;
  /// Loads the code that the job needs, so that a timed `run` does not. Optional.
  virtual void prepare(const Job& job, const Execution& execution) const = 0;
  /// Returns the method's name. On a GPU it only queues the work.
  [[nodiscard]] virtual std::string_view run(const Job& job, const Execution& execution) const = 0;
};

const Kernels& cpu_kernels();

}  // namespace headroom::attention

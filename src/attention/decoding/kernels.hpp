// What decoding asks of the CPU and of a GPU.
#pragma once

#include <string_view>

#include "attention/decoding/job.hpp"
#include "runtime/execution.hpp"
#include "runtime/modules.hpp"

namespace headroom::attention::decoding {

class Kernels {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "decode";

  virtual ~Kernels() = default;

  /// Appends, attends and returns the method's name. On a GPU it only queues the work. Throws InputError,
  /// with nothing written, for types and shapes that the device does not take.
  [[nodiscard]] virtual std::string_view run(const Job& job, const Execution& execution) const = 0;
};

const Kernels& cpu_kernels();

}  // namespace headroom::attention::decoding

// `auto`: the device on which the cost model expects a job in host memory to end sooner.
#pragma once

#include <optional>
#include <string>

#include "runtime/cost/calibration.hpp"

namespace headroom {

/// What the choice asks of the machine. Tests make one up.
class Machine {
 public:
  virtual ~Machine() = default;

  /// Whether a job of this process has used the module on a GPU.
  [[nodiscard]] virtual bool has_started(Module module) const = 0;
  /// The first GPU. This starts the driver, and throws MachineError if the module cannot use it.
  [[nodiscard]] virtual const GpuInfo& open_gpu(Module module) const = 0;
  /// Of the first GPU. This starts a context and a memory pool on it, and throws MachineError if they fail.
  [[nodiscard]] virtual std::size_t available_bytes() const = 0;
  /// The queue of a job that is about to use the module on that GPU.
  [[nodiscard]] virtual GpuQueue start(Module module, int device, Stream stream) const;
  [[nodiscard]] virtual std::optional<Calibration> calibration(std::string_view engine,
                                                               int threads) const = 0;
};

const Machine& this_machine();

/// Null, unless a test has made one up to stand for this machine on the calling thread.
const Machine*& supposed_machine();

struct Forecast {
  double cpu_seconds = 0;
  double gpu_seconds = 0;    ///< With the copies, without the start.
  double start_seconds = 0;  ///< What is still to pay.
  bool is_calibrated = false;
};

/// Without a `gpu`, it trusts any calibration, and else expects an H100.
Forecast forecast(const Work& work, int threads, const Machine& machine, const GpuInfo* gpu);

struct Choice {
  Device device = Device::cpu();
  std::string reason;
};

/// Reads no calibration for a small job, and opens the GPU only for one that may pay for that.
Choice choose_device(const Work& work, int threads, const Machine& machine);

}  // namespace headroom

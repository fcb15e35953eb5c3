// Turns what a caller asked for into where a job runs.
#pragma once

#include <string>

#include "headroom/device.hpp"
#include "headroom/error.hpp"
#include "headroom/lane.hpp"
#include "runtime/cost/work.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom {

/// The fields that every engine's options have, under these names.
struct Request {
  Device device;
  int threads = 0;
  Stream stream = nullptr;
  Lane lane;
  Progress progress;
};

/// What the engine knows of its job.
struct Workload {
  Device data = Device::cpu();  ///< Where the input lives.
  Work work;                    ///< For the automatic choice. With none, that is the CPU.
  bool prefers_gpu = false;     ///< The automatic choice is a GPU wherever there is one.
  Module module = Module::kCuda;
};

struct Execution {
  Device device = Device::cpu();  ///< Never automatic.
  int threads = 1;
  GpuQueue queue;  ///< Set on a GPU only.
  Progress progress;
  std::string reason;          ///< Why the cost model chose the device; empty if it was not asked.
  bool may_fall_back = false;  ///< The device is a GPU that `auto` chose for input in host memory.

  /// Moves the job to the CPU.
  void fall_back(std::string why);

  /// Throws Cancelled when the caller says stop. Call it on the caller's thread, outside parallel regions.
  void report(double finished_share) const;
};

/// A GPU that was asked for, or that holds the data, is used or refused; it never falls back to the CPU.
Execution plan_execution(const Request& asked, const Workload& workload);

template <class Options>
Execution plan_execution(const Options& options, const Workload& workload) {
  return plan_execution(Request{.device = options.device,
                                .threads = options.threads,
                                .stream = options.stream,
                                .lane = options.lane,
                                .progress = options.progress},
                        workload);
}

/// Runs `job`, which must read `execution` anew each time. If it fails on a GPU that `auto` chose, it runs
/// again on the CPU.
auto run_or_fall_back(Execution& execution, const auto& job) {
  try {
    return job();
  } catch (const MachineError& error) {
    if (!execution.may_fall_back) throw;
    execution.fall_back(std::string("the CPU took over from the GPU: ") + error.what());
  }
  return job();
}

/// The hardware's name: "NVIDIA H100 80GB HBM3", or the processor's.
std::string device_name(Device device);

}  // namespace headroom

#include "runtime/execution.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <fstream>
#include <tuple>

#include "base/forks.hpp"
#include "headroom/error.hpp"
#include "runtime/cost/device_choice.hpp"
#include "runtime/memory/memory_limit.hpp"

namespace headroom {
namespace {

constexpr int kMostThreads = 4096;

// A lane stands for a device and a stream.
Request resolve_lane(Request request) {
  const Lane& lane = request.lane;
  if (!lane) return request;
  if (request.device.kind != Device::Kind::kAuto && request.device != lane.device()) {
    throw InputError(fmt::format("the lane is on {}, but the job was sent to {}", to_string(lane.device()),
                                 to_string(request.device)));
  }
  request.device = lane.device();
  if (request.stream == nullptr) request.stream = lane.stream();
  for (int i = 0; i < lane.stream_count(); ++i) {
    if (lane.stream(i) == request.stream) return request;
  }
  throw InputError("the stream is not one of the lane's");
}

// Returns the automatic device where the cost model must decide.
Device required_device(const Request& request, const Workload& workload) {
  if (workload.data.is_gpu()) {
    if (request.device.kind == Device::Kind::kAuto || request.device == workload.data) return workload.data;
    throw InputError(fmt::format("the input is on {}, but the job was sent to {}: move the input first",
                                 to_string(workload.data), to_string(request.device)));
  }
  if (request.device.kind != Device::Kind::kAuto || !workload.prefers_gpu) return request.device;
  try {
    std::ignore = this_machine().open_gpu(workload.module);
    return Device::gpu();
  } catch (const MachineError&) {
    return Device::cpu();
  }
}

}  // namespace

void Execution::report(double finished_share) const {
  const ForkWindow window;
  if (progress && !progress(finished_share)) throw Cancelled();
}

void Execution::fall_back(std::string why) {
  device = Device::cpu();
  queue = {};
  reason = std::move(why);
  may_fall_back = false;
}

Execution plan_execution(const Request& asked, const Workload& workload) {
  const Request request = resolve_lane(asked);
  if (request.threads < 0 || request.threads > kMostThreads) {
    throw InputError(fmt::format("threads must be from 1 to {}, or 0 for all cores, not {}", kMostThreads,
                                 request.threads));
  }
  Execution execution{
      .threads = threads_within_limit(request.threads > 0 ? request.threads : omp_get_max_threads()),
      .progress = request.progress};
  execution.device = required_device(request, workload);
  if (execution.device.kind == Device::Kind::kAuto) {
    Choice choice = choose_device(workload.work, execution.threads, this_machine());
    execution.device = choice.device;
    execution.reason = std::move(choice.reason);
  }
  if (execution.device.is_gpu()) {
    execution.may_fall_back = request.device.kind == Device::Kind::kAuto && !workload.data.is_gpu();
    execution.queue = this_machine().start(workload.module, execution.device.index, request.stream);
  }
  return execution;
}

std::string device_name(Device device) {
  if (device.is_gpu()) return gpu_info(device.index).name;
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    const auto colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

}  // namespace headroom

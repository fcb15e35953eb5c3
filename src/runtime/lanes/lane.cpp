#include "headroom/lane.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "base/forks.hpp"
#include "headroom/error.hpp"
#include "runtime/gpu_runtime.hpp"
#include "runtime/lanes/lane_driver.hpp"

namespace headroom {
namespace {

struct LaneStreams {
  ProcessMutex mutex;
  std::map<Stream, int> sm_counts;
};

// Never destroyed: a lane in one of the caller's static objects may outlive it.
LaneStreams& lane_streams() {
  static auto* const streams = new LaneStreams();
  return *streams;
}

// Streams that share a hardware queue wait for each other, whatever their SMs. The driver makes 8 queues
// unless this is set before it starts.
void ask_for_every_hardware_queue() {
  if (!is_open(Module::kCuda)) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
}

}  // namespace

void remember_lane_stream(Stream stream, int sm_count) {
  const std::scoped_lock lock(lane_streams().mutex);
  lane_streams().sm_counts[stream] = sm_count;
}

std::optional<int> sms_behind(Stream stream) {
  const std::scoped_lock lock(lane_streams().mutex);
  const auto found = lane_streams().sm_counts.find(stream);
  return found == lane_streams().sm_counts.end() ? std::nullopt : std::optional(found->second);
}

const LaneState& Lane::state() const {
  if (!state_) throw InputError("this lane is empty: lanes come from split_lanes");
  return *state_;
}

Device Lane::device() const { return Device::gpu(state().device); }
int Lane::sm_count() const { return state().sm_count; }
int Lane::priority() const { return state().priority; }
bool Lane::is_isolated() const { return state().isolated; }
int Lane::stream_count() const { return static_cast<int>(state().streams.size()); }

Stream Lane::stream(int index) const {
  if (index < 0 || index >= stream_count()) {
    throw InputError(
        fmt::format("the lane has no stream {}: it has {}, numbered from 0", index, stream_count()));
  }
  return state().streams[index];
}

void Lane::synchronize() const {
  for (Stream own : state().streams) gpu_runtime().synchronize({.device = state().device, .stream = own});
}

std::vector<Lane> split_lanes(const std::vector<LaneRequest>& requests, const SplitOptions& options) {
  validate(requests);
  if (options.device == Device::cpu())
    throw InputError("lanes are parts of a GPU, and the device is the CPU");
  ask_for_every_hardware_queue();
  const int device = gpu_queue(options.device.index).device;
  const auto& driver = from_module<LaneDriver>();
  if (const auto grain = driver.grain(device, options.split)) {
    return driver.cut(device, options.split, requests, plan_lanes(requests, *grain));
  }
  if (!options.allow_priority_streams) {
    throw MachineError(
        "lanes need green contexts, which this NVIDIA driver or GPU lacks: use a driver for CUDA 12.5 or "
        "newer, or allow priority streams, which share all the SMs");
  }
  std::vector<Lane> lanes;
  for (const LaneRequest& request : requests) lanes.push_back(driver.share(device, request));
  return lanes;
}

}  // namespace headroom

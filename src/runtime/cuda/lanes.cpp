#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <tuple>

#include "base/forks.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/cuda/green_contexts.hpp"
#include "runtime/lanes/lane_driver.hpp"

namespace headroom::cuda {
namespace {

using Context = const GreenContext*;

// In CUDA a higher priority is a lower number, and 0 is the lowest priority.
int granted_priority(int wanted) {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "reading the stream priorities");
  return std::clamp(wanted, -least, -greatest);
}

// The driver keeps megabytes of a green context after it is destroyed. So contexts and their streams are made
// once, and serve every later split of the same shape.
struct Stock {
  using Shape = std::tuple<int, Split, std::vector<std::tuple<int, bool, int>>>;
  using StreamKind = std::tuple<int, Context, int>;

  ProcessMutex mutex;
  std::deque<GreenContext> contexts;
  std::map<Shape, std::vector<Context>> splits;
  std::multimap<StreamKind, Stream> idle_streams;
};

// Never destroyed: a lane in one of the caller's static objects may outlive it.
Stock& stock() {
  static auto* const kept = new Stock();
  return *kept;
}

// Without a context, the lane is the whole GPU.
class OwnedLane : public LaneState {
 public:
  OwnedLane(int on_device, int wanted_priority, Context context)
      : LaneState{.device = on_device,
                  .sm_count = context != nullptr ? static_cast<int>(context->sms().sm.smCount)
                                                 : gpu_info(on_device).sm_count,
                  .priority = granted_priority(wanted_priority),
                  .isolated = context != nullptr},
        context_(context) {}
  OwnedLane(const OwnedLane&) = delete;
  OwnedLane& operator=(const OwnedLane&) = delete;
  ~OwnedLane() {
    for (Stream stream : streams) cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
    const std::scoped_lock lock(stock().mutex);
    for (Stream stream : streams) stock().idle_streams.emplace(kind(), stream);
  }

  void add_stream() {
    const std::scoped_lock lock(stock().mutex);
    const auto idle = stock().idle_streams.extract(kind());
    streams.push_back(idle ? idle.mapped() : make_stream());
    remember_lane_stream(streams.back(), sm_count);
  }

 private:
  [[nodiscard]] Stock::StreamKind kind() const { return {device, context_, priority}; }

  [[nodiscard]] cudaStream_t make_stream() const {
    if (context_ != nullptr) return context_->make_stream(-priority);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -priority), "creating a stream");
    return stream;
  }

  Context context_;
};

Lane make_lane(int device, const LaneRequest& request, Context context) {
  auto lane = std::make_shared<OwnedLane>(device, request.priority, context);
  for (int i = 0; i < request.streams; ++i) lane->add_stream();
  return Lane(std::move(lane));
}

// The arithmetic fits, but the SMs that are left do not lie together on the chip.
[[noreturn]] void refuse(int wanted, std::vector<int> granted, int left) {
  if (left > 0) granted.push_back(left);
  throw MachineError(
      fmt::format("the driver finds no group of {} SMs among the {} that are left; {} would work, and a fine "
                  "split allows more",
                  wanted, left, fmt::join(granted, " + ")));
}

// Each lane is split from what the one before left, since separate splits of the device would overlap.
std::vector<Context> contexts_for(const Stock::Shape& shape) {
  const std::scoped_lock lock(stock().mutex);
  if (const auto found = stock().splits.find(shape); found != stock().splits.end()) return found->second;
  const auto& [device, split, cuts] = shape;
  std::vector<Context> contexts;
  std::vector<int> granted;
  CUdevResource left = sms_of_device(device).value();
  for (const auto& [sms, takes_rest, streams] : cuts) {
    const auto available = static_cast<int>(left.sm.smCount);
    if (available == 0) refuse(sms, granted, available);
    SmSplit parts{.part = left};
    if (!takes_rest) {
      // What a split leaves can be split again only through a context.
      if (!granted.empty()) left = stock().contexts.emplace_back(device, left, 0).sms();
      const auto found = split_off(left, sms, split);
      if (!found) refuse(sms, granted, available);
      parts = *found;
    }
    contexts.push_back(&stock().contexts.emplace_back(device, parts.part, streams));
    granted.push_back(static_cast<int>(parts.part.sm.smCount));
    left = parts.rest;
  }
  return stock().splits[shape] = contexts;
}

class Driver final : public LaneDriver {
 public:
  // Trial splits create nothing, and answer for every flag and toolkit.
  [[nodiscard]] std::optional<SmGrain> grain(int device, Split split) const override {
    const auto all = sms_of_device(device);
    const auto granted = [&](int count) {
      const auto trial = all ? split_off(*all, count, split) : std::nullopt;
      return trial ? static_cast<int>(trial->part.sm.smCount) : 0;
    };
    const int smallest = granted(1);
    if (smallest == 0) return std::nullopt;
    const int next = granted(smallest + 1);
    return SmGrain{static_cast<int>(all->sm.smCount), smallest, next > smallest ? next - smallest : smallest};
  }

  [[nodiscard]] std::vector<Lane> cut(int device, Split split, const std::vector<LaneRequest>& requests,
                                      const std::vector<LaneCut>& cuts) const override {
    const DeviceScope scope(device);
    Stock::Shape shape{device, split, {}};
    for (const LaneCut& next : cuts)
      std::get<2>(shape).emplace_back(next.sms, next.takes_rest, requests[next.request].streams);
    const std::vector<Context> in_cut_order = contexts_for(shape);
    std::vector<Context> contexts(requests.size());
    for (std::size_t i = 0; i < cuts.size(); ++i) contexts[cuts[i].request] = in_cut_order[i];
    // Streams that are made one after another are dealt different hardware queues.
    std::vector<Lane> lanes;
    for (std::size_t i = 0; i < requests.size(); ++i)
      lanes.push_back(make_lane(device, requests[i], contexts[i]));
    return lanes;
  }

  [[nodiscard]] Lane share(int device, const LaneRequest& request) const override {
    const DeviceScope scope(device);
    return make_lane(device, request, nullptr);
  }
};

const Export<LaneDriver, Driver> kDriver;

}  // namespace
}  // namespace headroom::cuda

#include "headroom/lane.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <utility>

#include "bindings.hpp"
#include "keywords.hpp"
#include "lane.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using Wanted = std::tuple<int, double, int, int>;

/// A lane waits for its work as it ends, and other Python threads should run meanwhile.
class HeldLane : public Lane {
 public:
  explicit HeldLane(const Lane& lane) : Lane(lane) {}
  HeldLane(const HeldLane&) = delete;
  HeldLane& operator=(const HeldLane&) = delete;
  ~HeldLane() {
    const nb::gil_scoped_release released;
    Lane::operator=({});
  }
};

std::vector<std::unique_ptr<HeldLane>> split(const std::vector<Wanted>& wanted, std::string_view grouping,
                                             std::string_view device, bool allow_priority_streams) {
  std::vector<LaneRequest> requests;
  for (const auto& [sms, share, priority, streams] : wanted) {
    requests.push_back({.sms = sms, .share = share, .priority = priority, .streams = streams});
  }
  const SplitOptions options{.device = Device::parse(device),
                             .split = parse_choice<Split>("split", grouping),
                             .allow_priority_streams = allow_priority_streams};
  const std::vector<Lane> lanes = [&] {
    const nb::gil_scoped_release released;
    return split_lanes(requests, options);
  }();
  std::vector<std::unique_ptr<HeldLane>> held;
  for (const Lane& lane : lanes) held.push_back(std::make_unique<HeldLane>(lane));
  return held;
}

std::vector<std::uintptr_t> streams_of(const HeldLane& lane) {
  std::vector<std::uintptr_t> streams;
  for (int i = 0; i < lane.stream_count(); ++i)
    streams.push_back(std::bit_cast<std::uintptr_t>(lane.stream(i)));
  return streams;
}

}  // namespace

Lane lane_of(nb::handle lane) { return nb::cast<const HeldLane&>(lane); }

void bind_lane(nb::module_& module) {
  nb::class_<HeldLane>(module, "Lane")
      .def("device_index", [](const HeldLane& lane) { return lane.device().index; })
      .def("sm_count", &Lane::sm_count)
      .def("priority", &Lane::priority)
      .def("is_isolated", &Lane::is_isolated)
      .def("streams", &streams_of)
      .def("synchronize", &Lane::synchronize, nb::call_guard<nb::gil_scoped_release>());
  module.def("split_lanes", &split, "requests"_a, "split"_a, "device"_a, "allow_priority_streams"_a);
}

}  // namespace headroom::python

// What a split asks of the CUDA driver.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/lanes/lane_plan.hpp"
#include "runtime/modules.hpp"

namespace headroom {

/// A lane's streams. When the lane ends, they are waited for and kept for the next lane of their kind.
struct LaneState {
  int device = 0;
  int sm_count = 0;
  int priority = 0;
  bool isolated = false;
  std::vector<Stream> streams;
};

class LaneDriver {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "lanes";

  virtual ~LaneDriver() = default;

  /// Empty when the driver has no green contexts.
  [[nodiscard]] virtual std::optional<SmGrain> grain(int device, Split split) const = 0;
  [[nodiscard]] virtual std::vector<Lane> cut(int device, Split split,
                                              const std::vector<LaneRequest>& requests,
                                              const std::vector<LaneCut>& cuts) const = 0;
  /// Priority streams on the whole GPU.
  [[nodiscard]] virtual Lane share(int device, const LaneRequest& request) const = 0;
};

/// Lets a job that was handed only a stream size its grids to that stream's lane.
void remember_lane_stream(Stream stream, int sm_count);

std::optional<int> sms_behind(Stream stream);

}  // namespace headroom

// The work that the lane study runs side by side.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "headroom/lane.hpp"

namespace headroom::tools {

struct LaneJob {
  std::string description;
  /// A critical job only launches; a bulk job waits for its end.
  std::function<void(const Lane&)> run;
  /// Runs it once more, and checks the answer.
  std::function<bool(const Lane&)> passes;
};

/// "kernel" or "attend".
LaneJob critical_job(std::string_view name, Device device);

/// "kernel", "solve" or "sweep".
LaneJob bulk_job(std::string_view name, Device device);

}  // namespace headroom::tools

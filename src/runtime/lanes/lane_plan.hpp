// The arithmetic of splitting a GPU's SMs into lanes.
#pragma once

#include <cstddef>
#include <vector>

#include "headroom/lane.hpp"

namespace headroom {

/// A GPU grants smallest, smallest + step, ... SMs, or all that are left.
struct SmGrain {
  int total = 0;
  int smallest = 0;
  int step = 0;

  [[nodiscard]] int round_up(int sms) const;
};

struct LaneCut {
  std::size_t request = 0;
  int sms = 0;
  bool takes_rest = false;
};

/// Throws InputError for requests that make no sense on any GPU.
void validate(const std::vector<LaneRequest>& requests);

/// The cuts in the order to make them: smallest first, so that the SMs which fill no step go to the largest.
/// Throws MachineError, naming sizes that would work, when they do not fit.
std::vector<LaneCut> plan_lanes(const std::vector<LaneRequest>& requests, const SmGrain& grain);

}  // namespace headroom

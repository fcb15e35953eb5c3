// How long a small urgent job takes beside a large one, with and without SMs of its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "headroom/lane.hpp"
#include "tools/lanes/latency.hpp"

namespace headroom::tools {

struct LaneStudyOptions {
  std::string critical = "kernel";
  std::string bulk = "kernel";
  int sms = 8;
  int samples = 1000;
  /// Searches for the smallest lane whose launch-to-sync p99 meets it, in place of `sms`.
  std::optional<double> target_p99;
  SplitOptions split;
  Progress progress;
};

struct Arrangement {
  std::string name;
  int samples = 0;
  Latency on_device;
  Latency launch_to_sync;
  std::optional<double> bulk_loss;  ///< The share of its speed that the bulk job lost; empty without one.
};

struct LaneStudy {
  Device device;
  std::string critical;
  std::string bulk;
  int critical_sms = 0;
  int bulk_sms = 0;
  bool passed = false;  ///< Both jobs' checks, inside their lanes.
  std::optional<bool> target_met;
  double seconds = 0;
  std::vector<Arrangement> arrangements;
};

LaneStudy study_lanes(const LaneStudyOptions& options);

}  // namespace headroom::tools

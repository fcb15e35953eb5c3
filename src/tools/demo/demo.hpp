// Each engine on a generated input that suits the machine, beside a baseline timed in the same run.
#pragma once

#include <string>
#include <vector>

#include "headroom/probe.hpp"
#include "runtime/execution.hpp"

namespace headroom::tools {

struct DemoRow {
  std::string engine;
  std::string problem;
  double seconds = 0;  ///< Measured after a warm-up.
  bool passed = false;
  std::string baseline;
  double baseline_seconds = 0;
  // For the roofline: the type of its arithmetic, and the least work and memory traffic that it needs.
  ProductType type = ProductType::kFp64;
  double operations = 0;
  double bytes = 0;
};

/// The ceilings of the demo's device, in the types that its engines used.
struct DemoCeilings {
  double memory_bandwidth = 0;
  std::vector<ProbeProduct> products;
  std::string failure;  ///< Why some are missing.
};

struct Demo {
  Device device;
  std::string device_reason;  ///< Empty unless a GPU failed, and the CPU took over.
  std::vector<DemoRow> rows;
  bool passed = false;  ///< Whether every row did.
  DemoCeilings ceilings;
};

/// An automatic device is a GPU wherever there is one.
Demo run_demo(const Request& request);

}  // namespace headroom::tools

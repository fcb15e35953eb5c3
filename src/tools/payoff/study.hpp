// A whole payoff study.
#pragma once

#include <functional>

#include "tools/payoff/ladder.hpp"

namespace headroom::tools {

/// What a study knows of the machine. Tests make it up.
struct Setting {
  Execution execution;
  GpuInfo gpu;  ///< Set if the execution is on a GPU.
  bool requires_gpu = false;
  std::optional<double> open_seconds;  ///< What opening the GPU took, if nothing had used it before.
  std::function<double()> clock;
  std::function<CpuProbe()> probe_cpu;
  std::function<GpuProbe(ProductType)> probe_gpu;
};

Payoff run_study(Subject& subject, const Setting& setting, const PayoffOptions& options);

/// As payoff(), for matrices of any type.
Payoff payoff_of_any(const AnyView& a, const AnyView& b, const SolveOptions& options,
                     const PayoffOptions& study);

}  // namespace headroom::tools

// Times a subject's paths at ever larger sizes, while a budget lasts.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/payoff/subject.hpp"

namespace headroom::tools {

enum class GpuUse : std::uint8_t { kNone, kIfItCan, kRequired };

struct LadderOptions {
  double budget_seconds = 0;
  GpuUse gpu = GpuUse::kNone;
  std::function<double()> clock;  ///< The seconds spent so far.
};

struct Ladder {
  std::vector<PayoffPoint> points;  ///< The sizes at which a path ran, and the job's.
  double job_size = 0;
  double warm_up_seconds = 0;  ///< What the GPU's first runs took beyond its later ones.
  std::vector<std::string> notes;

  /// The largest size at which the path ran, or 0.
  [[nodiscard]] double reach(Path path) const;
};

/// The smallest size is timed whatever the budget.
Ladder climb(Subject& subject, const LadderOptions& options);

}  // namespace headroom::tools

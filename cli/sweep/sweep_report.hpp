// A sweep's result, for people and for programs.
#pragma once

#include <string>
#include <vector>

#include "common/output.hpp"
#include "headroom/trace.hpp"

namespace headroom::cli {

/// What was swept.
struct Subject {
  const Prices& prices;
  const Strategy& strategy;
  const SweepOptions& options;
  std::string symbol;  ///< Empty without --each.
  std::string ran_on;  ///< Where that is not one device of this machine.
};

struct Report {
  std::string text;
  Json json;
  std::string failure;  ///< Empty where the check passed.
};

Report report_of(const Subject& subject, const SweepResult& result);
Report report_of(const Subject& subject, const WalkForward& result);
Report report_of_all(const std::vector<Report>& symbols);

}  // namespace headroom::cli

// A sweep's result as the text that the command prints.
#pragma once

#include <string>

#include "results/sweep.hpp"

namespace headroom::cli {

/// `symbol` is empty without --each. `ran_on` describes the device, devices or shards.
std::string summary_of(const std::string& symbol, const results::SweepSubject& subject,
                       const SweepResult& result, const std::string& ran_on);
std::string summary_of(const std::string& symbol, const results::SweepSubject& subject,
                       const WalkForward& result, const std::string& ran_on);

}  // namespace headroom::cli

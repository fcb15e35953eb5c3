// The verdict on a GPU's issue rates, and what follows from it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "headroom/probe.hpp"

namespace headroom::ceilings {

/// BF16 into FP32 over FP16 into FP16; 0 without both.
double issue_ratio(const IssueRates& rates);

/// Capped below 0.6 and full above 0.85, wherever in its spread the ratio lies.
RateCap judge_rate_cap(const IssueRates& rates);

/// The evidence, in a sentence.
std::string explain_rate_cap(const IssueRates& rates);

struct Slowdown {
  std::string_view engine;
  std::string_view type;
  double at_most = 1;  ///< Reached only by a job that does nothing but products.
};

/// Empty unless the rates are capped.
std::vector<Slowdown> slowed_by_cap(const IssueRates& rates);

}  // namespace headroom::ceilings

// The verdict on a GPU's issue rates, and what follows from it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "headroom/probe.hpp"

namespace headroom::ceilings {

/// The rate of BF16 with FP32 accumulators over that of FP16 with FP16 ones, or 0 if either is missing.
double issue_ratio(const IssueRates& rates);

/// The verdict is capped if the ratio's whole spread is below 0.6, and full if all of it is above 0.85.
RateCap judge_rate_cap(const IssueRates& rates);

/// The evidence, in a sentence.
std::string explain_rate_cap(const IssueRates& rates);

struct Slowdown {
  std::string_view engine;
  std::string_view type;
  double at_most = 1;  ///< Reached only by a job that does nothing but products.
};

inline constexpr const char* kFullRateAdvice =
    "headroom.accelerate(full_rate=True) takes a model's linear layers around the cap, with no kernel module";

/// Empty unless the rates are capped.
std::vector<Slowdown> slowed_by_cap(const IssueRates& rates);

}  // namespace headroom::ceilings

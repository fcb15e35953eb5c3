// One row of attention, straight from the formula. The job must be on the host.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "attention/forward/job.hpp"

namespace headroom::attention {

/// The key tokens that a query token sees.
Span visible_keys(const Schedule& schedule, std::int64_t token);

/// A scaled score under the softcap, if there is one.
template <class Real>
Real capped(Real score, const ScoreOptions& options) {
  return options.is_capped() ? options.softcap * std::tanh(score / options.softcap) : score;
}

struct ExactRow {
  std::vector<double> out;
  double lse = 0;
  std::int64_t keys = 0;
  double score_size = 0;  ///< The largest score, were every term of its sum positive.
  double value_size = 0;  ///< The largest output, were every value positive.
};

/// In FP64.
ExactRow exact_row(const Job& job, std::int64_t token, std::int64_t head);

/// As a framework without a fused kernel does it: sums in FP32, with the scores, the weights and the output
/// each stored in the job's type.
std::vector<float> plain_row(const Job& job, std::int64_t token, std::int64_t head);

}  // namespace headroom::attention

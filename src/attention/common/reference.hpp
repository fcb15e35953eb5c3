// One row of attention, straight from the formula. The job must be on the host.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "attention/forward/job.hpp"

namespace headroom::attention {

/// Query tokens are numbered in one run through all entries.
struct PlacedQuery {
  EntryToken at;
  int sequence = 0;
  std::int64_t place = 0;  ///< The key on its diagonal.
  Span keys;               ///< Those in its window.
};

PlacedQuery place_query(const Schedule& schedule, std::int64_t token);

/// -infinity for a key that the mask tensor hides.
inline float bias_of(const Job& job, const PlacedQuery& query, std::int64_t head, int key) {
  return job.mask.data == nullptr ? 0 : mask_entry(job.mask, mask_offset(job.mask, query.at, head), key);
}

/// What ALiBi subtracts from a score.
template <class Real>
Real penalty_of(const Job& job, const PlacedQuery& query, std::int64_t head, int key) {
  if (job.alibi_slopes == nullptr) return 0;
  return job.alibi_slopes[query.sequence * job.alibi_stride + head] *
         static_cast<Real>(std::abs(query.place - key));
}

/// What dropout multiplies a weight by.
inline float gain_of(const Job& job, const PlacedQuery& query, std::int64_t head, int key) {
  const std::uint32_t seed = dropout_seed_of(job, query.sequence, query.at.token, static_cast<int>(head));
  return job.dropout.keeps(seed, key) ? job.dropout.gain : 0;
}

/// A bias is added in FP32, where one such as the type's lowest number leaves nothing of the rest.
inline bool absorbs(double bias, double rest) { return rest < std::abs(bias) * 0x1p-26; }

/// A scaled score under the softcap, if there is one.
template <class Real>
Real capped(Real score, const ScoreOptions& options) {
  return options.is_capped() ? options.softcap * std::tanh(score / options.softcap) : score;
}

struct ExactRow {
  std::vector<double> out;
  double lse = 0;
  std::int64_t keys = 0;
  /// The largest scaled product, were every term of its sum positive, plus the weighted mean size of what is
  /// added.
  double score_size = 0;
  double value_size = 0;  ///< The largest output, were every value positive.
  double usual_size = 0;  ///< The root mean square of the largest output, were the signs of its terms random.
};

/// In FP64.
ExactRow exact_row(const Job& job, std::int64_t token, std::int64_t head);

/// As a framework without a fused kernel does it: sums in FP32, with the scores, the weights and the output
/// each stored in the job's type. Biases are added to the stored scores in FP32.
std::vector<float> plain_row(const Job& job, std::int64_t token, std::int64_t head);

}  // namespace headroom::attention

// When an answer is good enough, and when a matrix is singular.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/random.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

constexpr double kRoundoff = 0x1p-53;
constexpr double kSingularCondition = 0x1p53;

/// The unit roundoff of an answer in FP32 or in FP64.
constexpr double answer_roundoff(bool single) { return single ? 0x1p-24 : kRoundoff; }

/// At full accuracy x has settled once a correction is this small relative to it, and its error is then
/// within twice that, and one rounding.
constexpr double settled_change(bool single) { return 2 * answer_roundoff(single); }
constexpr double settled_error(bool single) { return 2 * settled_change(single) + answer_roundoff(single); }

/// An answer needs |r| <= tolerance * |A| * |x| in norm, on the caller's system and on the equilibrated one.
/// Each equation needs |r| <= tolerance * (|A||x| + |b|) too, where n is the most terms that one has.
inline double tolerance(Index n, bool single = false) {
  return std::max(std::sqrt(static_cast<double>(n)), 8.0) * answer_roundoff(single);
}

/// What Accuracy::kBackward asks of an FP32 answer before it is rounded. Its residual is exact enough to need
/// no room that grows with n.
constexpr double kSingleTolerance = 4 * answer_roundoff(true);

/// Aiming below the rule leaves room for the rounding in the residual itself, so that an exact check agrees.
constexpr double kAim = 0.5;

/// The probe is a random right-hand side that is refined beside the caller's. A singular matrix has a null
/// vector u with u.r = u.probe whatever x is, so only one in a million gets its residual below this.
/// Several probes that must all pass share that chance.
inline double probe_goal(Index n, int probes = 1) {
  return std::pow(1e-6, 1.0 / probes) / std::sqrt(static_cast<double>(n));
}

HEADROOM_HOST_DEVICE constexpr double probe_entry(Index row, int which = 0) {
  constexpr std::uint64_t kSeed = 0x70726f6265;
  return random_uniform(kSeed + which, row);
}

inline std::vector<double> probe(Index n, int which = 0) {
  std::vector<double> entries(n);
  for (Index i = 0; i < n; ++i) entries[i] = probe_entry(i, which);
  return entries;
}

}  // namespace headroom::linear

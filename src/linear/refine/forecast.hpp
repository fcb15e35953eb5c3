#pragma once

#include <algorithm>
#include <cmath>

namespace headroom::linear {

constexpr int kNever = 9999;

/// The further steps that bring an error down to 1, if it keeps the pace at which it fell from `before` to
/// `now` in `steps`.
inline int steps_remaining(double before, double now, int steps) {
  if (now <= 1) return 0;
  if (!(now < before)) return kNever;
  return static_cast<int>(
      std::clamp(std::ceil(steps * std::log(now) / std::log(before / now)), 1.0, 1.0 * kNever));
}

/// How long to refine before factoring again in a higher precision is likely to be quicker.
struct Patience {
  int most_steps = 0;
  bool trusts_forecast = false;

  /// GMRES speeds up as it goes, so it is judged only after some steps, and against twice the limit.
  [[nodiscard]] bool is_hopeless(int steps, int remaining) const {
    constexpr int kLeastEvidence = 6;
    return trusts_forecast && steps >= kLeastEvidence && steps + remaining > 2 * most_steps;
  }
};

}  // namespace headroom::linear

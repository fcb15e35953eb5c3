// The detail column of the solve benchmarks.
#pragma once

#include <fmt/format.h>

#include <string>

#include "base/units.hpp"
#include "headroom/solve.hpp"

namespace headroom::bench {

/// LAPACK and cuSOLVER both give a negative count when they fall back.
inline std::string describe_peer_steps(int steps) {
  return steps < 0 ? "gave up and used FP64" : fmt::format("after {} steps", steps);
}

inline std::string describe_attempts(const SolveInfo& info) {
  std::string text;
  for (const Attempt& attempt : info.attempts) {
    text += fmt::format("{}{} {} + {} {} steps in {}", text.empty() ? "" : ", then ",
                        to_string(attempt.factor), to_string(attempt.decomposition), attempt.iterations,
                        to_string(attempt.refine), format_seconds(attempt.seconds));
  }
  return text;
}

}  // namespace headroom::bench

#include "attention/common/scores.hpp"

#include <fmt/format.h>

#include "headroom/error.hpp"

namespace headroom::attention {
namespace {

constexpr double kSmallestScale = 1e-30;
constexpr double kLargestScale = 1e30;
// Any scale over any softcap is then a normal float.
constexpr double kSmallestSoftcap = 1e-6;
constexpr double kLargestSoftcap = 1e6;

}  // namespace

ScoreOptions score_options(const AttendOptions& options, std::int64_t dim) {
  if (const auto [left, right] = options.window; left < -1 || right < -1) {
    throw InputError(fmt::format(
        "each side of the window must be at least 0, or -1 for unbounded, not ({}, {})", left, right));
  }
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(dim)));
  if (!(scale >= kSmallestScale && scale <= kLargestScale)) {
    throw InputError(fmt::format("the scale must be positive, from {} to {}, not {}", kSmallestScale,
                                 kLargestScale, scale));
  }
  const double softcap = options.softcap;
  if (softcap != 0 && !(softcap >= kSmallestSoftcap && softcap <= kLargestSoftcap)) {
    throw InputError(fmt::format("the softcap must be 0 for none, or from {} to {}, not {}", kSmallestSoftcap,
                                 kLargestSoftcap, softcap));
  }
  return {.scale = static_cast<float>(scale), .softcap = static_cast<float>(softcap)};
}

}  // namespace headroom::attention

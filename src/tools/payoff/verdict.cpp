#include <fmt/format.h>

#include <algorithm>

#include "base/units.hpp"
#include "tools/payoff/analysis.hpp"

namespace headroom::tools {
namespace {

std::string in_words(const PayoffFactor& factor) {
  return (factor.extrapolated ? "an estimated " : "") + format_factor(factor.value);
}

/// Names the break-even size, but only if the fits put it above the job, as the timings do.
std::string pays_from(const Payoff& payoff, const PayoffHardware& hardware) {
  if (!hardware.break_even || hardware.break_even->value <= payoff.size) return "";
  return fmt::format("; it would from about {} {}", format_size(hardware.break_even->value), payoff.unit);
}

std::string gpu_verdict(const Payoff& payoff, const PayoffGpu& gpu) {
  const std::string speed =
      fmt::format("it runs at {} the speed of the best CPU path", in_words(gpu.warm.factor));
  if (gpu.warm.factor.high < 1)
    return fmt::format("GPU does not pay for this job: {}{}", speed, pays_from(payoff, gpu.warm));
  if (gpu.warm.factor.low <= 1)
    return fmt::format("GPU and the CPU are level on this job: {}, within the timings' spread", speed);
  if (gpu.cold.factor.value > 1) {
    return fmt::format("GPU pays for this job: {}, and {} counting its start", speed,
                       format_factor(gpu.cold.factor.value));
  }
  return fmt::format(
      "GPU pays for this job once it is running: {}, but a single command does not win back the {} of its "
      "start{}",
      speed, format_seconds(gpu.start_seconds), pays_from(payoff, gpu.cold));
}

/// Why a path's figures are not to be trusted, if they are not.
std::string doubt_about(std::string_view path, const PayoffTime& time, const PayoffFit& fit) {
  constexpr double kErratic = 1.3;
  constexpr double kPoorFit = 0.2;
  if (time.runs > 1 && time.high > kErratic * time.low)
    return fmt::format("the {}'s runs of this job took from {} to {}", path, format_seconds(time.low),
                       format_seconds(time.high));
  if (fit.worst_error.value_or(0) > kPoorFit)
    return fmt::format("the {}'s fit misses a size by {:.0f}%", path, 100 * fit.worst_error.value_or(0));
  return "";
}

/// A warning about the two paths that the verdict compares, if their figures are doubtful.
std::string caveat(const Payoff& payoff) {
  const PayoffPoint& job = *std::ranges::find(payoff.points, payoff.size, &PayoffPoint::size);
  const std::string first = doubt_about("best CPU path", job.cpu, payoff.cpu_fit);
  const std::string second = payoff.gpu ? doubt_about("GPU", job.gpu, payoff.gpu->fit)
                                        : doubt_about("naive path", job.naive, payoff.naive_fit);
  if (first.empty() && second.empty()) return "";
  return fmt::format(" This is uncertain: {}{}{}. Run it again on an idle machine, or with a larger budget.",
                     first, first.empty() || second.empty() ? "" : ", and ", second);
}

}  // namespace

std::string format_factor(double factor) {
  return factor < 999.5 ? fmt::format("{:.3g}x", factor) : fmt::format("{:.0f}x", factor);
}

std::string format_size(double size) {
  return size < 1e7 ? fmt::format("{:.0f}", size) : fmt::format("{:.2e}", size);
}

std::string verdict_of(const Payoff& payoff) {
  if (!payoff.passed) return "An answer failed its check, so these timings prove nothing.";
  if (!payoff.gpu) {
    return fmt::format(
        "The best CPU path runs this job at {} the speed of the naive one; no GPU was timed.{}",
        in_words(payoff.algorithm_factor), caveat(payoff));
  }
  const std::string opening = payoff.gpu->predicted
                                  ? fmt::format("Predicted for the {}, not measured: the", payoff.gpu->name)
                                  : "The";
  return fmt::format("{} {}.{}", opening, gpu_verdict(payoff, *payoff.gpu), caveat(payoff));
}

}  // namespace headroom::tools

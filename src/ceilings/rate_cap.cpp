#include "ceilings/rate_cap.hpp"

#include <fmt/format.h>

#include <cmath>

namespace headroom {
namespace ceilings {
namespace {

constexpr double kCappedBelow = 0.6;
constexpr double kFullAbove = 0.85;
// No card sums faster in FP32 than in FP16, so a ratio past this says that the FP16 loop was disturbed.
constexpr double kImplausibleAbove = 1.25;
constexpr double kWidestSpread = 0.15;
constexpr double kLeastSlowdown = 1.05;

std::string_view reading(const IssueRates& rates) {
  const RateCap verdict = judge_rate_cap(rates);
  if (verdict == RateCap::kCapped) return "below 0.6 is capped";
  if (verdict == RateCap::kFull) return "above 0.85 is full";
  if (judge_rate_cap({.fp16_into_fp16 = rates.fp16_into_fp16, .bf16_into_fp32 = rates.bf16_into_fp32}) ==
      RateCap::kUnknown) {
    return "that is neither a cap's 0.5 nor a full 1, so try again on an idle GPU";
  }
  return "the rates vary too much to tell, so try again on an idle GPU";
}

}  // namespace

double issue_ratio(const IssueRates& rates) {
  const double ratio = rates.bf16_into_fp32 / rates.fp16_into_fp16;
  return std::isfinite(ratio) && ratio > 0 ? ratio : 0;
}

RateCap judge_rate_cap(const IssueRates& rates) {
  const double ratio = issue_ratio(rates);
  const bool usable = ratio > 0 && ratio <= kImplausibleAbove && rates.spread <= kWidestSpread;
  if (!usable) return RateCap::kUnknown;
  if (ratio * (1 + rates.spread) < kCappedBelow) return RateCap::kCapped;
  return ratio * (1 - rates.spread) > kFullAbove ? RateCap::kFull : RateCap::kUnknown;
}

std::string explain_rate_cap(const IssueRates& rates) {
  if (issue_ratio(rates) == 0) return "the issue rates were not measured";
  return fmt::format(
      "BF16 into FP32 issues at {:.2f} of FP16 into FP16 ({:.0f} and {:.0f} multiply-adds a clock an SM, "
      "spread "
      "{:.1f}%); {}",
      issue_ratio(rates), rates.bf16_into_fp32, rates.fp16_into_fp16, 100 * rates.spread, reading(rates));
}

std::vector<Slowdown> slowed_by_cap(const IssueRates& rates) {
  if (judge_rate_cap(rates) != RateCap::kCapped) return {};
  const double fp16 = rates.fp16_into_fp16 / rates.fp16_into_fp32;
  const double bf16 = rates.fp16_into_fp16 / rates.bf16_into_fp32;
  // Uncapped, TF32 issues at half of FP16's rate.
  const double tf32 = rates.fp16_into_fp16 / 2 / rates.tf32_into_fp32;
  std::vector<Slowdown> slowed{{"solve", "fp16", fp16}, {"solve", "fp16x3", fp16}, {"solve", "bf16", bf16},
                               {"solve", "tf32", tf32}, {"attend", "fp16", fp16},  {"attend", "bf16", bf16}};
  std::erase_if(slowed, [](const Slowdown& one) {
    return !std::isfinite(one.at_most) || one.at_most < kLeastSlowdown;
  });
  return slowed;
}

}  // namespace ceilings

std::string_view to_string(RateCap verdict) {
  if (verdict == RateCap::kUnknown) return "unknown";
  return verdict == RateCap::kCapped ? "capped" : "full";
}

}  // namespace headroom

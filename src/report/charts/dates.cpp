#include "report/charts/dates.hpp"

#include <absl/time/civil_time.h>
#include <fmt/core.h>

#include <cmath>
#include <cstdint>

namespace headroom::report {
namespace {

constexpr double kMostDateSteps = 6;
constexpr int kMinute = 60;
constexpr int kHour = 60 * kMinute;
constexpr int kDay = 24 * kHour;
constexpr double kMonth = 30.44 * kDay;
constexpr absl::CivilSecond kEpoch(1970);

absl::CivilSecond moment(double seconds) { return kEpoch + static_cast<std::int64_t>(seconds); }

std::vector<Tick> by_seconds(int step, double first, double last) {
  std::vector<Tick> ticks;
  for (auto i = static_cast<std::int64_t>(std::ceil(first / step)); i * step <= std::floor(last); ++i) {
    const absl::CivilSecond at = kEpoch + i * step;
    std::string label = fmt::format("{:02}:{:02}", at.hour(), at.minute());
    if (step < kMinute) label += fmt::format(":{:02}", at.second());
    if (i * step % kDay == 0) label = fmt::format("{}-{:02}-{:02}", at.year(), at.month(), at.day());
    ticks.push_back({static_cast<double>(i * step), label});
  }
  return ticks;
}

std::vector<Tick> by_months(int step, double first, double last) {
  std::vector<Tick> ticks;
  absl::CivilMonth month(moment(first));
  month -= (month - absl::CivilMonth(0)) % step;
  for (; absl::CivilSecond(month) <= moment(std::floor(last)); month += step) {
    const auto seconds = static_cast<double>(absl::CivilSecond(month) - kEpoch);
    if (seconds < first) continue;
    ticks.push_back({seconds, step < 12 ? fmt::format("{}-{:02}", month.year(), month.month())
                                        : std::to_string(month.year())});
  }
  return ticks;
}

}  // namespace

std::vector<Tick> date_ticks(double first, double last) {
  if (std::abs(first) > 1e11 || std::abs(last) > 1e11) return {};
  const double least = (last - first) / kMostDateSteps;
  for (const int step : {1, 5, 15, 30, kMinute, 5 * kMinute, 15 * kMinute, 30 * kMinute, kHour, 3 * kHour,
                         6 * kHour, 12 * kHour, kDay, 2 * kDay, 4 * kDay, 7 * kDay, 14 * kDay}) {
    if (step >= least) return by_seconds(step, first, last);
  }
  for (const int step : {1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200}) {
    if (step * kMonth >= least) return by_months(step, first, last);
  }
  return {};
}

}  // namespace headroom::report

#include "base/time_zone.hpp"

#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <optional>
#include <string>

#include "base/forks.hpp"
#include "headroom/error.hpp"

namespace headroom {
namespace {

std::optional<absl::TimeZone> find_zone(std::string_view name) {
  const ForkDelay delay;  // Abseil locks its table of zones.
  if (name == "UTC" || name == "utc") return absl::UTCTimeZone();
  if (name.starts_with('+') || name.starts_with('-')) {
    const auto minutes = parse_clock_minutes(name.substr(1));
    if (!minutes) return std::nullopt;
    return absl::FixedTimeZone((name.front() == '-' ? -60 : 60) * *minutes);
  }
  // Brokers write these old names, which newer systems keep in a package apart from tzdata.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kRenamed{
      {{"US/Eastern", "America/New_York"},
       {"US/Central", "America/Chicago"},
       {"US/Mountain", "America/Denver"},
       {"US/Pacific", "America/Los_Angeles"},
       {"Asia/Calcutta", "Asia/Kolkata"}}};
  for (const auto& [old_name, new_name] : kRenamed) name = name == old_name ? new_name : name;
  const bool names_a_path =
      name.empty() || name.starts_with('/') || name.find_first_of(".:") != std::string_view::npos;
  absl::TimeZone zone;
  if (names_a_path || !absl::LoadTimeZone(std::string(name), &zone)) return std::nullopt;
  return zone;
}

}  // namespace

std::string format_utc_offset(std::int64_t minutes) {
  return fmt::format("{}{:02}:{:02}", minutes < 0 ? '-' : '+', std::abs(minutes) / 60,
                     std::abs(minutes) % 60);
}

std::optional<int> parse_clock_minutes(std::string_view text) {
  const auto number_below = [](std::string_view digits, unsigned limit) {
    unsigned value = limit;
    const char* end = std::from_chars(digits.begin(), digits.end(), value).ptr;
    return end == digits.end() && value < limit ? std::optional<int>(value) : std::nullopt;
  };
  if (text.size() < 4 || text[text.size() - 3] != ':') return std::nullopt;
  const auto hours = number_below(text.substr(0, text.size() - 3), 24);
  const auto minutes = number_below(text.substr(text.size() - 2), 60);
  return hours && minutes ? std::optional(*hours * 60 + *minutes) : std::nullopt;
}

struct TimeZone::Rules {
  absl::TimeZone zone;
  std::vector<PriceClock::Offset> offsets;  ///< If there are any, they replace the named zone.
};

TimeZone::TimeZone(std::string_view name) {
  const auto zone = find_zone(name);
  if (!zone) {
    throw InputError(
        fmt::format("unknown time zone '{}': give an offset such as +05:30, or a name from tzdata such as "
                    "America/New_York",
                    name));
  }
  rules_ = std::make_shared<const Rules>(Rules{*zone});
}

TimeZone::TimeZone(const PriceClock& clock) : TimeZone(clock.zone.empty() ? "UTC" : clock.zone) {
  constexpr std::int64_t kDaySeconds = 86'400;
  const auto is_usable = [](std::int64_t seconds) { return seconds > -kDaySeconds && seconds < kDaySeconds; };
  if (!std::ranges::is_sorted(clock.offsets, {}, &PriceClock::Offset::since) ||
      !std::ranges::all_of(clock.offsets, is_usable, &PriceClock::Offset::seconds))
    throw InputError("a clock's offsets must be in order of time, and each under a day");
  if (!clock.offsets.empty()) rules_ = std::make_shared<const Rules>(Rules{.offsets = clock.offsets});
}

TimeZone::Period TimeZone::period_at(std::int64_t time) const {
  if (const auto& offsets = rules_->offsets; !offsets.empty()) {
    const auto next =
        std::ranges::upper_bound(offsets.begin() + 1, offsets.end(), time, {}, &PriceClock::Offset::since);
    return {next[-1].seconds * kNanosPerSecond,
            next == offsets.end() ? std::numeric_limits<std::int64_t>::max() : next->since};
  }
  const absl::TimeZone& zone = rules_->zone;
  const absl::Time moment = absl::FromUnixSeconds(absl::ToUnixSeconds(absl::FromUnixNanos(time)));
  Period period{.offset = zone.At(moment).offset * kNanosPerSecond,
                .end = std::numeric_limits<std::int64_t>::max()};
  if (absl::TimeZone::CivilTransition next; zone.NextTransition(moment, &next)) {
    period.end = absl::ToUnixNanos(zone.At(next.to).trans);
  }
  return period;
}

TimeZone::Reading TimeZone::read_clock(std::int64_t clock) const {
  if (!rules_->offsets.empty()) {
    const std::int64_t moment = clock - period_at(clock - period_at(clock).offset).offset;
    return {.by_old_offset = moment, .by_new_offset = moment, .change = moment};
  }
  const std::int64_t seconds = absl::ToUnixSeconds(absl::FromUnixNanos(clock));
  const std::int64_t fraction = clock - (seconds * kNanosPerSecond);
  const absl::TimeZone::TimeInfo info = rules_->zone.At(absl::CivilSecond() + seconds);
  return {.by_old_offset = absl::ToUnixNanos(info.pre) + fraction,
          .by_new_offset = absl::ToUnixNanos(info.post) + fraction,
          .change = absl::ToUnixNanos(info.trans)};
}

}  // namespace headroom

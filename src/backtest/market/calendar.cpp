#include "backtest/market/calendar.hpp"

#include <absl/time/civil_time.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "headroom/error.hpp"

namespace headroom::backtest {
namespace {

constexpr std::int64_t kHour = 3600;
constexpr std::int64_t kDay = 24 * kHour;
constexpr std::int64_t kMonday = 4 * kDay;  // 5 January 1970

std::int64_t floor_div(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
std::int64_t floor_to(std::int64_t a, std::int64_t step) { return floor_div(a, step) * step; }

/// In seconds of the local clock.
struct Span {
  std::int64_t begin;
  std::int64_t end;
};

Span span_around(std::int64_t local, std::int64_t length, std::int64_t session_start) {
  const std::int64_t origin = session_start + kMonday;
  const std::int64_t cycle = std::max(length, kDay);
  const std::int64_t cycle_start = origin + floor_to(local - origin, cycle);
  const std::int64_t begin = cycle_start + floor_to(local - cycle_start, length);
  return {begin, std::min(begin + length, cycle_start + cycle)};
}

/// Calls `open(bar, span)` for the first bar of each span. When the clocks go back, spans of up to an hour
/// come twice, and a longer one grows.
void cut(std::span<const std::int64_t> times, const TimeZone& zone, std::int64_t length,
         std::int64_t session_start, const auto& open) {
  TimeZone::Period period{.end = std::numeric_limits<std::int64_t>::min()};
  std::int64_t end = std::numeric_limits<std::int64_t>::min();
  for (auto time = times.begin(); time != times.end();) {
    const std::int64_t before = period.offset;
    if (*time >= period.end) period = zone.period_at(*time);
    const auto local = [&](std::int64_t moment) {
      return floor_div(moment, kNanosPerSecond) + period.offset / kNanosPerSecond;
    };
    if (local(*time) >= end || (period.offset != before && length <= kHour)) {
      const Span span = span_around(local(*time), length, session_start);
      end = span.end;
      open(static_cast<int>(time - times.begin()), span);
    }
    const auto within = [&](std::int64_t moment) { return moment < period.end && local(moment) < end; };
    std::ptrdiff_t reach = 1;
    while (reach < times.end() - time && within(time[reach])) reach *= 2;
    time = std::partition_point(time + 1, time + std::min(reach, times.end() - time), within);
  }
}

std::int64_t session_offset(std::string_view text) {
  const auto minutes = parse_clock_minutes(text);
  if (!minutes)
    throw InputError(fmt::format("the session start is a time of day such as 09:30, not '{}'", text));
  const std::int64_t seconds = *minutes * std::int64_t{60};
  return seconds < kDay / 2 ? seconds : seconds - kDay;
}

/// The days are counted from a Monday.
double returns_in_a_year(const std::vector<std::int64_t>& days) {
  constexpr int kLeastDays = 28;
  constexpr double kNear = 0.1;
  if (days.empty()) return std::numeric_limits<double>::quiet_NaN();
  const std::int64_t span = days.back() - days.front();
  if (span + 1 < kLeastDays) {
    const auto are_a_weekend = [](std::int64_t day, std::int64_t next) {
      return (day - 5) % 7 == 0 && next == day + 1;
    };
    return std::ranges::adjacent_find(days, are_a_weekend) == days.end() ? 252 : 365;
  }
  const double observed = static_cast<double>(days.size() - 1) * 365.25 / static_cast<double>(span);
  for (const double usual : {365, 252, 52, 12, 4, 1}) {
    if (std::abs(observed - usual) <= kNear * usual) return usual;
  }
  return observed;
}

std::string name_of(const PriceClock& clock) {
  if (!clock.offsets.empty()) return "the rows' own offsets";
  return clock.is_naive() ? "UTC" : clock.zone;
}

/// On the local clock, in seconds.
template <class Civil>
std::optional<Span> read_civil(const std::string& text) {
  if (Civil time; absl::ParseCivilTime(text, &time) && time.year() >= 1700 && time.year() < 2200)
    return Span{absl::CivilSecond(time) - absl::CivilSecond(),
                absl::CivilSecond(time + 1) - absl::CivilSecond()};
  return std::nullopt;
}

}  // namespace

std::optional<std::int64_t> parse_duration(std::string_view text) {
  // No M, which some read as minutes and others as months.
  static const std::map<std::string_view, std::int64_t> units{{"s", 1},     {"m", 60},       {"min", 60},
                                                              {"h", kHour}, {"H", kHour},    {"d", kDay},
                                                              {"D", kDay},  {"w", 7 * kDay}, {"W", 7 * kDay}};
  int count = 0;
  const auto unit = units.find({std::from_chars(text.begin(), text.end(), count).ptr, text.end()});
  if (count <= 0 || unit == units.end()) return std::nullopt;
  return count * unit->second;
}

std::optional<std::int64_t> parse_timeframe(std::string_view text) {
  const auto seconds = parse_duration(text);
  return seconds && (*seconds < kDay || *seconds % kDay == 0) ? seconds : std::nullopt;
}

std::int64_t usual_step(std::span<const std::int64_t> times) {
  if (times.size() < 2) return 0;
  std::vector<std::uint64_t> steps(times.size() - 1);
  for (std::size_t i = 0; i < steps.size(); ++i)
    steps[i] = static_cast<std::uint64_t>(times[i + 1]) - static_cast<std::uint64_t>(times[i]);
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, middle);
  return static_cast<std::int64_t>(std::min<std::uint64_t>(*middle, 366 * kNanosPerDay));
}

Calendar::Calendar(const PriceClock& clock, std::string_view time_zone, std::string_view session_start)
    : zone_(time_zone.empty() ? TimeZone(clock) : TimeZone(time_zone)),
      zone_name_(time_zone.empty() ? name_of(clock) : time_zone),
      session_start_(session_offset(session_start)) {
  if (!clock.dates_only) return;
  zone_ = TimeZone(clock);
  session_start_ = 0;
}

Calendar::Days Calendar::days(std::span<const std::int64_t> times) const {
  Days days;
  std::vector<std::int64_t> numbers;
  cut(times, zone_, kDay, session_start_, [&](int bar, Span session) {
    days.starts.push_back(bar);
    numbers.push_back((session.begin - session_start_ - kMonday) / kDay);
  });
  days.per_year = returns_in_a_year(numbers);
  return days;
}

std::optional<Calendar::Period> Calendar::period(std::string text) const {
  std::ranges::replace(text, ' ', 'T');
  const auto moment = [&](std::int64_t local) {
    return zone_.read_clock(local * kNanosPerSecond).by_old_offset;
  };
  for (const auto read :
       {read_civil<absl::CivilYear>, read_civil<absl::CivilMonth>, read_civil<absl::CivilDay>}) {
    if (const auto span = read(text))
      return Period{moment(span->begin + session_start_), moment(span->end + session_start_)};
  }
  for (const auto read : {read_civil<absl::CivilMinute>, read_civil<absl::CivilSecond>}) {
    if (const auto span = read(text)) return Period{moment(span->begin), moment(span->begin) + 1};
  }
  for (const char* format : {"%Y-%m-%d%ET%H:%M%Ez", "%Y-%m-%d%ET%H:%M:%E*S%Ez"}) {
    if (absl::Time time; absl::ParseTime(format, text, &time, nullptr))
      return Period{absl::ToUnixNanos(time), absl::ToUnixNanos(time + absl::Nanoseconds(1))};
  }
  return std::nullopt;
}

std::vector<int> Calendar::candle_starts(std::span<const std::int64_t> times, std::int64_t seconds) const {
  std::vector<int> starts;
  cut(times, zone_, seconds, session_start_, [&](int bar, Span /*candle*/) { starts.push_back(bar); });
  return starts;
}

std::vector<int> Calendar::month_starts(std::span<const std::int64_t> times, int months) const {
  std::vector<int> starts;
  std::int64_t last = 0;
  cut(times, zone_, kDay, session_start_, [&](int bar, Span session) {
    const absl::CivilMonth month(absl::CivilSecond() + (session.begin - session_start_));
    const std::int64_t period = floor_div(month - absl::CivilMonth(), months);
    if (starts.empty() || period != last) starts.push_back(bar);
    last = period;
  });
  return starts;
}

Calendar::Reading Calendar::read(std::int64_t time) const {
  const std::int64_t local = local_time(time);
  const std::int64_t days = floor_div(local, kNanosPerDay);
  const absl::CivilDay date = absl::CivilDay() + days;
  return {static_cast<double>(local - days * kNanosPerDay) / (kHour * kNanosPerSecond),
          static_cast<int>(absl::GetWeekday(date)), date.day(), date.month()};
}

std::int64_t Calendar::time_until(int minutes, std::int64_t time) const {
  const std::int64_t start = session_start_ * kNanosPerSecond;
  const auto into_session = [&](std::int64_t local) {
    return local - start - floor_to(local - start, kNanosPerDay);
  };
  // The time at which sessions start stands for their end.
  return into_session(std::int64_t{minutes} * 60 * kNanosPerSecond - 1) + 1 - into_session(local_time(time));
}

}  // namespace headroom::backtest

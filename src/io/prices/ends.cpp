#include "io/prices/ends.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/time_zone.hpp"
#include "io/prices/gaps.hpp"

namespace headroom::io {
namespace {

using std::chrono::ceil;
using std::chrono::days;
using std::chrono::nanoseconds;

/// A bar of a day or more ends with the day of its last moment, whenever its market closes.
std::int64_t open_of_long_bar(std::int64_t end, double length, const TimeZone& zone) {
  const std::chrono::sys_days next(ceil<days>(nanoseconds(end + zone.period_at(end).offset)));
  std::chrono::sys_days first = next - days(std::lround(length / kNanosPerDay));
  if (length > 27 * kNanosPerDay) {
    const std::chrono::year_month_day last(next - days(1));
    const std::chrono::months earlier(std::lround(length / (30.44 * kNanosPerDay)) - 1);
    first = ((last.year() / last.month()) - earlier) / 1;
  }
  return zone.read_clock(nanoseconds(first.time_since_epoch()).count()).by_old_offset;
}

/// Exchanges give a bar's last millisecond or second, as 09:30:59.999.
std::int64_t open_of_short_bar(std::int64_t end, double length) {
  const nanoseconds second = ceil<std::chrono::seconds>(nanoseconds(end));
  const nanoseconds minute = ceil<std::chrono::minutes>(nanoseconds(end));
  if (length >= 60 * kNanosPerSecond && minute.count() - end <= kNanosPerSecond) {
    end = minute.count();
  } else if (length >= kNanosPerSecond && second.count() - end <= kNanosPerSecond / 1000) {
    end = second.count();
  }
  return end - std::llround(length);
}

}  // namespace

void move_ends_to_opens(std::span<PriceFile> files) {
  std::vector<std::int64_t> ends;
  for (PriceFile& file : files) {
    // A date without a time of day names the bar itself, and not its end.
    file.times_mark_ends = file.times_mark_ends && !file.clock.dates_only;
    if (file.times_mark_ends) ends.insert(ends.end(), file.nanoseconds.begin(), file.nanoseconds.end());
  }
  std::ranges::sort(ends);
  ends.erase(std::ranges::unique(ends).begin(), ends.end());
  if (ends.size() < 2) return;
  const double length = std::min(median_step(ends), 366.0 * kNanosPerDay);
  for (PriceFile& file : files) {
    if (!file.times_mark_ends) continue;
    const TimeZone zone(file.clock);
    for (std::int64_t& time : file.nanoseconds) {
      time = length > 0.9 * kNanosPerDay ? open_of_long_bar(time, length, zone)
                                         : open_of_short_bar(time, length);
    }
    file.notes.emplace_back("the times mark the bars' ends, so each bar opens one usual step earlier");
  }
}

}  // namespace headroom::io

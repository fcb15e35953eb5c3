#include "io/prices/zone.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>

#include "base/time_zone.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

using Reading = TimeZone::Reading;

/// Consecutive rows whose local times are skipped or repeated by one change of the clocks.
struct Doubt {
  std::size_t first_row = 0;
  std::vector<Reading> readings;

  [[nodiscard]] std::size_t end_row() const { return first_row + readings.size(); }
};

/// Converts every row to UTC. Ambiguous rows get a provisional time, and are returned.
std::vector<Doubt> convert_times(PriceFile& file, const TimeZone& zone) {
  std::vector<Doubt> doubts;
  for (std::size_t row = 0; row < file.nanoseconds.size(); ++row) {
    if (file.time_kinds[row] == TimeKind::kMoment) continue;
    const Reading reading = zone.read_clock(file.nanoseconds[row]);
    // This also gives the first moment of a day whose midnight is skipped or repeated.
    file.nanoseconds[row] = reading.by_old_offset;
    if (reading.by_old_offset == reading.by_new_offset || file.time_kinds[row] == TimeKind::kDate) continue;
    const bool continues = !doubts.empty() && doubts.back().end_row() == row &&
                           doubts.back().readings.back().change == reading.change;
    if (!continues) doubts.push_back({.first_row = row});
    doubts.back().readings.push_back(reading);
  }
  return doubts;
}

/// One way to read some ambiguous rows, together with the row on either side of them.
std::vector<std::int64_t> with_neighbours(std::span<const std::int64_t> times, const Doubt& doubt,
                                          std::int64_t Reading::* way) {
  std::vector<std::int64_t> rows;
  if (doubt.first_row > 0) rows.push_back(times[doubt.first_row - 1]);
  for (const Reading& reading : doubt.readings) rows.push_back(reading.*way);
  if (doubt.end_row() < times.size()) rows.push_back(times[doubt.end_row()]);
  return rows;
}

/// Adds the series that go from `head` over to `tail` at some row and are strictly in order. It stops at two
/// different ones.
void find_orderly(std::span<const std::int64_t> head, std::span<const std::int64_t> tail,
                  const auto& precedes, std::vector<std::vector<std::int64_t>>& found) {
  const std::size_t size = head.size();
  std::size_t latest = 1;
  while (latest < size && precedes(head[latest - 1], head[latest])) ++latest;
  std::size_t earliest = size - 1;
  while (earliest > 0 && precedes(tail[earliest - 1], tail[earliest])) --earliest;
  for (std::size_t turn = earliest; turn <= latest && found.size() < 2; ++turn) {
    if (turn > 0 && turn < size && !precedes(head[turn - 1], tail[turn])) continue;
    std::vector<std::int64_t> series(tail.begin(), tail.end());
    std::ranges::copy(head.first(turn), series.begin());
    if (found.empty() || found.front() != series) found.push_back(std::move(series));
  }
}

/// Returns false unless exactly one reading puts the rows in order, oldest or newest first.
bool settle(std::span<std::int64_t> times, const Doubt& doubt) {
  const std::vector by_old = with_neighbours(times, doubt, &Reading::by_old_offset);
  const std::vector by_new = with_neighbours(times, doubt, &Reading::by_new_offset);
  std::vector<std::vector<std::int64_t>> found;
  // The first and last rows give the file's direction, unless they are ambiguous too.
  const bool any_direction = doubt.readings.size() == times.size();
  if (any_direction || times.front() <= times.back()) find_orderly(by_old, by_new, std::less(), found);
  if (any_direction || times.front() >= times.back()) find_orderly(by_new, by_old, std::greater(), found);
  if (found.size() != 1) return false;
  std::ranges::copy(found.front(), times.subspan(doubt.first_row - (doubt.first_row > 0 ? 1 : 0)).begin());
  return true;
}

[[noreturn]] void refuse_doubt(const PriceFile& file, const Doubt& doubt, const std::string& zone) {
  const Reading& reading = doubt.readings.front();
  file.source.refuse_at(
      file.line_of(doubt.first_row),
      fmt::format("the clocks of {} {} this time, and the order of the rows does not settle it; "
                  "check the zone, or write the time with its offset",
                  zone, reading.by_old_offset < reading.by_new_offset ? "repeat" : "skip"));
}

void convert_from(PriceFile& file, const std::string& zone) {
  const std::vector<Doubt> doubts = convert_times(file, TimeZone(zone));
  Tally settled;
  for (const Doubt& doubt : doubts) {
    if (!settle(file.nanoseconds, doubt)) refuse_doubt(file, doubt, zone);
    for (std::size_t row = doubt.first_row; row < doubt.end_row(); ++row) settled.add(file.line_of(row));
  }
  if (settled.rows > 0) {
    file.notes.emplace_back(
        fmt::format("the rows' order settled a change of the clocks in {}", file.rows(settled)));
  }
}

/// Makes a clock from the UTC offsets at some moments, in any order. A constant offset becomes a zone.
PriceClock clock_of(std::vector<PriceClock::Offset> offsets) {
  std::ranges::stable_sort(offsets, {}, &PriceClock::Offset::since);
  offsets.erase(std::ranges::unique(offsets, {}, &PriceClock::Offset::since).begin(), offsets.end());
  offsets.erase(std::ranges::unique(offsets, {}, &PriceClock::Offset::seconds).begin(), offsets.end());
  const std::int64_t seconds = offsets.front().seconds;
  if (offsets.size() > 1 || seconds % 60 != 0) return {.offsets = {offsets.begin(), offsets.end()}};
  return {.zone = seconds == 0 ? "UTC" : format_utc_offset(seconds / 60)};
}

PriceClock clock_of_rows(PriceFile& file) {
  if (file.offsets.empty()) return {.zone = "UTC"};
  file.offsets.resize(file.nanoseconds.size());
  const bool changes = std::ranges::adjacent_find(file.offsets, std::not_equal_to()) != file.offsets.end();
  std::vector<PriceClock::Offset> offsets(changes ? file.offsets.size() : 1);
  for (std::size_t row = 0; row < offsets.size(); ++row)
    offsets[row] = {file.nanoseconds[row], file.offsets[row]};
  return clock_of(std::move(offsets));
}

/// A frame may have been given new times since it was read from dates.
bool start_days(std::span<const std::int64_t> times, const TimeZone& zone) {
  return std::ranges::all_of(times, [&](std::int64_t time) {
    const std::int64_t local = time + zone.period_at(time).offset;
    return zone.read_clock(local - (((local % kNanosPerDay) + kNanosPerDay) % kNanosPerDay)).by_old_offset ==
           time;
  });
}

void settle_own_clock(PriceFile& file) {
  PriceClock& clock = file.clock;
  const bool dates_only = clock.dates_only;
  if (clock.is_naive()) {
    clock = clock_of_rows(file);
  } else if (!clock.offsets.empty()) {
    clock = clock_of(std::move(clock.offsets));
  }
  const TimeZone zone(clock);
  clock.dates_only = dates_only && start_days(file.nanoseconds, zone);
}

void require_known_zone(const PriceFile& file) {
  try {
    static_cast<void>(TimeZone(file.clock));
  } catch (const InputError& error) {
    file.source.refuse(printable(error.what()));
  }
}

}  // namespace

void apply_time_zone(PriceFile& file, const std::string& zone) {
  require_known_zone(file);
  const auto moments = static_cast<std::size_t>(std::ranges::count(file.time_kinds, TimeKind::kMoment));
  const bool needs_zone = moments < file.time_kinds.size();
  if (!zone.empty() && (!needs_zone || !file.clock.is_naive())) {
    static_cast<void>(TimeZone(zone));
    file.notes.push_back(
        {fmt::format("the times fix their own zone, so {} is unused; for days in it pass ", zone),
         option("tz", zone)});
  }
  if (!needs_zone) return settle_own_clock(file);

  const bool dates_only = moments == 0 && std::ranges::all_of(file.nanoseconds, [](std::int64_t time) {
                            return time % kNanosPerDay == 0;
                          });
  if (dates_only) std::ranges::fill(file.time_kinds, TimeKind::kDate);
  if (file.clock.is_naive()) file.clock.zone = zone;
  if (!file.clock.is_naive()) {
    convert_from(file, file.clock.zone);
  } else if (!dates_only && !file.source.in_memory()) {
    file.notes.push_back(
        {"took times without an offset as UTC; for another zone pass ", option("file_tz", "ZONE")});
  }
  if (file.clock.is_naive() && moments > 0) file.clock = clock_of_rows(file);
  file.clock.dates_only = dates_only;
}

PriceClock common_clock(std::span<const PriceFile> files) {
  PriceClock clock = files.front().clock;
  const auto is_alike = [&](const PriceFile& file) {
    return file.clock.zone == clock.zone && file.clock.offsets == clock.offsets;
  };
  if (!std::ranges::all_of(files, is_alike)) {
    std::vector<PriceClock::Offset> offsets;
    for (const PriceFile& file : files) {
      const TimeZone zone(file.clock);
      for (const std::int64_t time : file.nanoseconds)
        offsets.push_back({time, zone.period_at(time).offset / kNanosPerSecond});
    }
    clock = clock_of(std::move(offsets));
  }
  clock.dates_only = std::ranges::all_of(files, [](const PriceFile& file) { return file.clock.dates_only; });
  return clock;
}

}  // namespace headroom::io

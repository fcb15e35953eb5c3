#include <absl/time/time.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "headroom/io.hpp"
#include "support/errors.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using testing::Contains;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

Prices read_in_zone(const Texts& times, const std::string& zone = "America/New_York") {
  std::string text = "time,close\n";
  int close = 0;
  for (const std::string& time : times) text += fmt::format("{},{}\n", time, ++close);
  return read_prices({test::Scratch().file("p.csv", text)}, {.file_tz = zone});
}

std::vector<std::int64_t> utc(const Texts& times) { return read_in_zone(times, "").time; }

TEST(PriceZone, MovesOnlyTimesWithoutAnOffset) {
  EXPECT_EQ(
      read_in_zone({"2024-01-02 09:30:00.25", "2024-07-02 09:30", "2024-07-03 09:30Z", "2024-07-04"}).time,
      utc({"2024-01-02 14:30:00.25", "2024-07-02 13:30", "2024-07-03 09:30", "2024-07-04 04:00"}));
  EXPECT_EQ(read_in_zone({"1960-01-02 09:30:00.25"}, "+05:30").time, utc({"1960-01-02 04:00:00.25"}));
  EXPECT_EQ(read_in_zone({"1704067200"}).time, utc({"2024-01-01"}));
  EXPECT_THAT(read_in_zone({"1704067200"}).notes, Contains(HasSubstr("America/New_York is unused")));
}

TEST(PriceZone, IsNotedOnlyWhereAssumed) {
  EXPECT_THAT(read_in_zone({"2024-01-02 09:30"}, "").notes,
              Contains(HasSubstr("as UTC; for another zone pass --file-tz")));
  EXPECT_THAT(read_in_zone({"2024-01-02"}, "").notes, testing::IsEmpty());
  EXPECT_THAT(read_in_zone({"2024-01-02 09:30"}, "UTC").notes, testing::IsEmpty());
  EXPECT_ERROR(read_in_zone({"1704067200"}, "Mars/Olympus"), InputError, "unknown time zone 'Mars/Olympus'");
}

TEST(PriceZone, TheClockIsTheFilesOwn) {
  EXPECT_EQ(read_in_zone({"2024-01-02 09:30"}, "").clock, PriceClock{});
  EXPECT_EQ(read_in_zone({"2024-01-02 00:00", "2024-01-03"}, "").clock, PriceClock{.dates_only = true});
  EXPECT_EQ(read_in_zone({"2024-01-02"}).clock, (PriceClock{.zone = "America/New_York", .dates_only = true}));
  EXPECT_EQ(read_in_zone({"1704067200"}).clock, PriceClock{.zone = "UTC"});
  EXPECT_EQ(read_in_zone({"2024-01-02 00:00-03:30"}).clock, PriceClock{.zone = "-03:30"});
  const Prices london =
      read_in_zone({"2024-07-02 09:00+01", "2024-12-02 09:00Z", "2024-01-02 09:00Z", "2024-07-01 09:00+01"});
  EXPECT_EQ(london.clock,
            (PriceClock{.offsets = {{london.time[0], 0}, {london.time[1], 3600}, {london.time[3], 0}}}));
}

TEST(PriceZone, RowsMayNameTheirZone) {
  const Prices named = read_in_zone({"20240102 09:30:00 Asia/Tokyo", "2024-01-02T09:31+09:00[Asia/Tokyo]"});
  EXPECT_EQ(named.time, utc({"2024-01-02 00:30", "2024-01-02 00:31"}));
  EXPECT_EQ(named.clock, PriceClock{.zone = "Asia/Tokyo"});
  EXPECT_EQ(utc({"2024-01-02 09:30 EST", "2024-07-02 09:30 EDT"}),
            utc({"2024-01-02 14:30", "2024-07-02 13:30"}));
  EXPECT_ERROR(utc({"2024-01-02 09:30 IST"}), InputError, "may mean several; pass --file-tz");
  EXPECT_EQ(read_in_zone({"2024-01-02 09:30 IST"}, "Asia/Kolkata").time, utc({"2024-01-02 04:00"}));
  EXPECT_ERROR(utc({"2024-01-02 09:30 Mars/Olympus"}), InputError, "p.csv: unknown time zone");
  EXPECT_ERROR(utc({"2024-01-02 09:30 Asia/Tokyo", "2024-01-03 09:30 Asia/Dubai"}), InputError, "line 3");
}

TEST(PriceZone, OrderSettlesASkippedOrRepeatedTime) {
  const Prices autumn =
      read_in_zone({"2024-11-03 00:00", "2024-11-03 01:00", "2024-11-03 01:00", "2024-11-03 02:00"});
  EXPECT_EQ(autumn.time,
            utc({"2024-11-03 04:00", "2024-11-03 05:00", "2024-11-03 06:00", "2024-11-03 07:00"}));
  EXPECT_THAT(autumn.notes, Contains(HasSubstr("change of the clocks in 2 rows, first at line 3")));
  EXPECT_EQ(read_in_zone({"2024-03-10 01:00", "2024-03-10 02:00", "2024-03-10 04:00"}).time,
            utc({"2024-03-10 06:00", "2024-03-10 07:00", "2024-03-10 08:00"}));
}

TEST(PriceZone, RefusesWhatOrderLeavesOpen) {
  EXPECT_ERROR(read_in_zone({"2024-11-03 00:00", "2024-11-03 01:00", "2024-11-03 02:00"}), InputError,
               "line 3: the clocks of America/New_York repeat this time");
  EXPECT_ERROR(read_in_zone({"2024-11-03 01:00", "2024-11-03 01:00"}), InputError, "line 2: the clocks");
  EXPECT_ERROR(read_in_zone({"2024-03-10 01:00", "2024-03-10 02:00", "2024-03-10 03:00"}), InputError,
               "line 3: the clocks of America/New_York skip this time");
}

TEST(PriceZone, ADateMeansTheFirstMomentOfItsDay) {
  EXPECT_EQ(read_in_zone({"2024-03-10", "2024-11-03"}, "America/Havana").time,
            utc({"2024-03-10 05:00", "2024-11-03 04:00"}));
}

TEST(PriceZone, ReadsBackWhatTheClocksShowed) {
  test::expect_property([] {
    const std::string name = *rc::gen::element<std::string>("Europe/Berlin", "Australia/Lord_Howe");
    absl::TimeZone zone;
    RC_ASSERT(absl::LoadTimeZone(name, &zone));
    absl::TimeZone::CivilTransition change;
    RC_ASSERT(
        zone.NextTransition(absl::FromUnixSeconds(*rc::gen::inRange(1'000'000'000, 1'700'000'000)), &change));
    const absl::Duration step = absl::Minutes(*rc::gen::element(1, 5, 15, 30));
    const absl::Time middle = zone.At(change.to).trans;
    Texts times;
    std::vector<std::int64_t> expected;
    for (absl::Time time = middle - absl::Hours(2); time < middle + absl::Hours(2); time += step) {
      times.push_back(absl::FormatTime("%Y-%m-%d %H:%M", time, zone));
      expected.push_back(absl::ToUnixNanos(time));
    }
    const bool newest_first = *rc::gen::arbitrary<bool>();
    if (newest_first) std::ranges::reverse(times);
    const Prices prices = read_in_zone(times, name);
    RC_ASSERT(prices.time == expected);
    if (newest_first) RC_ASSERT(std::ranges::is_sorted(prices.close, std::greater()));
    if (!newest_first) RC_ASSERT(std::ranges::is_sorted(prices.close));
  });
}

}  // namespace
}  // namespace headroom

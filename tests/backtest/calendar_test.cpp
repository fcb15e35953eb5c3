#include "backtest/market/calendar.hpp"

#include <gmock/gmock.h>

#include "io/text/timestamps.hpp"

namespace headroom::backtest {
namespace {

using testing::ElementsAre;

std::vector<std::int64_t> every(int minutes, std::string_view from, int count) {
  std::vector<std::int64_t> times{io::parse_timestamp(from, io::TimeForm::kYearFirst)->nanoseconds};
  while (std::ssize(times) < count) times.push_back(times.back() + minutes * std::int64_t{60'000'000'000});
  return times;
}

std::vector<int> candles(const Calendar& calendar, const std::vector<std::int64_t>& times,
                         std::string_view frame) {
  return calendar.candle_starts(times, parse_timeframe(frame).value());
}

TEST(SweepCalendar, ADayLosesAnHourInSpringAndGainsOneInAutumn) {
  const Calendar new_york({}, "America/New_York", "00:00");
  EXPECT_THAT(new_york.days(every(60, "2024-03-09T05:00Z", 50)).starts, ElementsAre(0, 24, 47));
  EXPECT_THAT(candles(new_york, every(60, "2024-11-02T04:00Z", 50), "1d"), ElementsAre(0, 24, 49));
}

TEST(SweepCalendar, TheRepeatedHourIsTwoCandlesButLengthensALongerOne) {
  const Calendar new_york({}, "America/New_York", "00:00");
  const auto times = every(30, "2024-11-03T04:00Z", 12);
  EXPECT_THAT(candles(new_york, times, "1h"), ElementsAre(0, 2, 4, 6, 8, 10));
  EXPECT_THAT(candles(new_york, times, "4h"), ElementsAre(0, 10));
}

TEST(SweepCalendar, ASessionKeepsItsLocalStartThroughSummerTime) {
  const Calendar stocks({}, "America/New_York", "09:30");
  EXPECT_THAT(candles(stocks, every(30, "2024-03-09T14:00Z", 50), "1d"), ElementsAre(0, 1, 47));
  EXPECT_THAT(candles(stocks, every(30, "2024-03-11T13:00Z", 5), "1h"), ElementsAre(0, 1, 3));
}

TEST(SweepCalendar, AWeekStartsWithMondaysSession) {
  const auto times = every(60, "2024-01-07T00:00Z", 48);  // A Sunday
  EXPECT_THAT(candles(Calendar({}, "UTC", "00:00"), times, "1w"), ElementsAre(0, 24));
  EXPECT_THAT(candles(Calendar({}, "-05:00", "17:00"), times, "1w"), ElementsAre(0, 22));
}

TEST(SweepCalendar, GapsMakeNoEmptyCandles) {
  EXPECT_THAT(candles(Calendar({}, "UTC", "00:00"), every(170, "1969-12-31T20:00Z", 4), "1h"),
              ElementsAre(0, 1, 2, 3));
}

TEST(SweepCalendar, DaysFollowThePricesClockUnlessAZoneIsGiven) {
  const auto times = every(60, "2024-01-08T12:00Z", 24);
  const auto starts = [&](const PriceClock& clock, const char* zone = "") {
    return Calendar(clock, zone, "00:00").days(times).starts;
  };
  EXPECT_THAT(starts({}), ElementsAre(0, 12));
  EXPECT_THAT(starts({.zone = "Asia/Tokyo"}), ElementsAre(0, 3));
  EXPECT_THAT(starts({.zone = "Asia/Tokyo"}, "UTC"), ElementsAre(0, 12));
  EXPECT_THAT(starts({.offsets = {{times[0], -4 * 3600}, {times[5], -5 * 3600}}}), ElementsAre(0, 17));
}

TEST(SweepCalendar, ADayIsASessionButADateIsThatDateAnywhere) {
  EXPECT_THAT(Calendar({}, "", "17:00").days(every(60, "2024-01-08T00:00Z", 24)).starts, ElementsAre(0, 17));
  const auto dates = every(24 * 60, "2024-01-06T00:00Z", 4);  // From a Saturday
  EXPECT_THAT(candles(Calendar({.dates_only = true}, "America/New_York", "09:30"), dates, "1w"),
              ElementsAre(0, 2));
}

TEST(SweepCalendar, AYearHasTheReturnsThatThePricesShow) {
  constexpr int kDay = 24 * 60;
  const auto per_year = [](const std::vector<std::int64_t>& times) {
    return Calendar({}, "", "00:00").days(times).per_year;
  };
  const char* monday = "2024-01-01T00:00Z";
  EXPECT_EQ(per_year(every(60, monday, 24 * 60)), 365);
  EXPECT_EQ(per_year(every(7 * kDay, monday, 30)), 52);
  EXPECT_EQ(per_year(every(30 * kDay, monday, 30)), 12);
  EXPECT_EQ(per_year(every(91 * kDay, monday, 9)), 4);
  EXPECT_EQ(per_year(every(366 * kDay, monday, 9)), 1);
  EXPECT_DOUBLE_EQ(per_year(every(14 * kDay, monday, 9)), 365.25 / 14);

  std::vector<std::int64_t> weekdays;
  int day = 0;
  for (const std::int64_t time : every(kDay, monday, 200)) {
    if (day % 7 < 5 || day == 12) weekdays.push_back(time);  // With one Saturday
    ++day;
  }
  EXPECT_EQ(per_year(weekdays), 252);
  weekdays.resize(14);
  EXPECT_EQ(per_year(weekdays), 252);
  EXPECT_EQ(per_year(every(kDay, monday, 7)), 365);
}

}  // namespace
}  // namespace headroom::backtest

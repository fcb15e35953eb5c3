#include "io/text/timestamps.hpp"

#include <gtest/gtest.h>

#include <array>
#include <ctime>

#include "support/property.hpp"

namespace headroom::io {
namespace {

constexpr std::int64_t kSecond = 1'000'000'000;
constexpr std::int64_t kMoment = 1'706'709'600 * kSecond;  // 2024-01-31 14:00 UTC

std::optional<std::int64_t> parsed(std::string_view text, TimeForm form = TimeForm::kYearFirst) {
  const std::optional<Timestamp> stamp = parse_timestamp(text, form);
  return stamp ? std::optional(stamp->nanoseconds) : std::nullopt;
}

TEST(Timestamps, ReadsOneMomentInManySpellings) {
  for (const char* text : {"2024-01-31T14:00:00Z", "2024-01-31 14:00", "2024.01.31 14:00:00",
                           "2024/1/31 2:00 PM", "20240131 140000", "202401311400", "20240131T140000Z",
                           "2024-01-31 19:30:00+05:30", "2024-01-31 09:00:00 -0500", "2024-01-31 15:00+01",
                           "2024-01-31 14:00:00.000 UTC", "2024-01-31 16:00:00 GMT+0200", "31 Jan 2024 14:00",
                           "31-JAN-2024 14:00", "January 31, 2024, 2:00 pm"}) {
    EXPECT_EQ(parsed(text), kMoment) << text;
  }
  EXPECT_EQ(parsed("31.01.2024 14:00", TimeForm::kDayFirst), kMoment);
  EXPECT_EQ(parsed("1/31/2024 14:00", TimeForm::kMonthFirst), kMoment);
  EXPECT_EQ(parsed("1/1/69", TimeForm::kDayFirst), parsed("1969-01-01"));
  EXPECT_EQ(parsed("31-Dec-68 14:00"), parsed("2068-12-31 14:00"));
  EXPECT_EQ(parsed("2024-01-31 12:00 AM"), parsed("2024-01-31"));
  EXPECT_EQ(parsed("2024-01-31 14:00:00.1234567891"), kMoment + 123'456'789);
}

TEST(Timestamps, TellsEpochUnitsBySize) {
  for (const char* text : {"1706709600", "1706709600000", "1706709600000000", "1706709600000000000"}) {
    EXPECT_EQ(parsed(text, TimeForm::kEpoch), kMoment) << text;
  }
  EXPECT_EQ(parsed("1706709600.25", TimeForm::kEpoch), kMoment + kSecond / 4);
  EXPECT_EQ(parsed("-1.5", TimeForm::kEpoch), -3 * kSecond / 2);
}

TEST(Timestamps, RefusesWhatIsNoTime) {
  for (const char* text : {"", "2023-02-29", "2024-13-01", "2024-01-00", "2024-01-31 24:00",
                           "2024-01-31 14:60", "2024-01-31 13:00 PM", "2024-01-31 14", "2024-01-31 500",
                           "2024-01-31 EST", "2024-01-31 14:00+25:00", "9999-01-01", "31/01/124", "Total",
                           "1.7e9", "9999999999", "9223372036854775807", "99999999999999999999"}) {
    EXPECT_FALSE(is_timestamp(text)) << text;
  }
}

TEST(Timestamps, AgreesWithTheCLibrary) {
  test::expect_property([] {
    const std::time_t second = *rc::gen::inRange<std::int64_t>(-8'000'000'000, 7'000'000'000);
    std::tm fields{};
    gmtime_r(&second, &fields);
    const auto [format, form] = *rc::gen::element(
        std::pair("%FT%TZ", TimeForm::kYearFirst), std::pair("%d %b %Y %I:%M:%S %p", TimeForm::kYearFirst),
        std::pair("%d/%m/%Y %T", TimeForm::kDayFirst), std::pair("%m/%d/%Y %H%M%S", TimeForm::kMonthFirst));
    std::array<char, 64> text{};
    RC_ASSERT(std::strftime(text.data(), text.size(), format, &fields) > 0U);
    RC_ASSERT(parsed(text.data(), form).value_or(1) == second * kSecond);
  });
}

}  // namespace
}  // namespace headroom::io

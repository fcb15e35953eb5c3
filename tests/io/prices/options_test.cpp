#include <fmt/format.h>
#include <gtest/gtest.h>

#include "headroom/io.hpp"
#include "support/errors.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::int64_t kOneDay = 86'400'000'000'000;
const PriceOptions kDrop{.bad_prices = PriceOptions::BadPrices::kDrop};
const PriceOptions kFill{.bad_prices = PriceOptions::BadPrices::kFill};
const std::string kHeader = "time,open,high,low,close,volume\n";

Prices read_with(const std::string& text, const PriceOptions& options = {}) {
  return read_prices({test::Scratch().file("p.csv", text)}, options);
}

TEST(PriceOptions, SettleTheOrderOfDayAndMonth) {
  using enum PriceOptions::DateOrder;
  const std::string text = "date,close\n01/02/1970,5\n";
  EXPECT_ERROR(read_with(text), InputError, "--date-order day-first");
  EXPECT_THAT(read_with(text, {.date_order = kDayFirst}).time, ElementsAre(31 * kOneDay));
  EXPECT_THAT(read_with(text, {.date_order = kMonthFirst}).time, ElementsAre(kOneDay));
  EXPECT_THAT(read_with("date,close\n1970-01-02,5\n", {.date_order = kDayFirst}).time, ElementsAre(kOneDay));
  EXPECT_ERROR(read_with(text + "13/02/1970,6\n", {.date_order = kMonthFirst}), InputError,
               "in the order of --date-order");
}

TEST(PriceOptions, AloneSettleAYearOfTwoDigits) {
  const std::string text = "date,close\n1/31/70,5\n";
  EXPECT_ERROR(read_with(text), InputError,
               "line 2: the date '1/31/70' is ambiguous: its year has two digits");
  EXPECT_THAT(read_with(text, {.date_order = PriceOptions::DateOrder::kMonthFirst}).time,
              ElementsAre(30 * kOneDay));
}

TEST(PriceOptions, SettleTheDecimalMark) {
  using enum PriceOptions::Decimal;
  const std::string text = "time;close\n1;1,234\n";
  EXPECT_ERROR(read_with(text), InputError, "--decimal comma");
  EXPECT_THAT(read_with(text, {.decimal = kComma}).close, ElementsAre(1.234));
  EXPECT_THAT(read_with(text, {.decimal = kPoint}).close, ElementsAre(1234));
  EXPECT_ERROR(read_with(text + "2;1,5\n", {.decimal = kPoint}), InputError, "than --decimal gives");
}

TEST(PriceOptions, KeepDuplicatesByTheOrderOfFilesAndRows) {
  using enum PriceOptions::Duplicates;
  const test::Scratch scratch;
  const std::vector paths{scratch.file("a.csv", "time,close\n3,31\n3,32\n2,21\n"),
                          scratch.file("b.csv", "time,close\n1,10\n2,22\n")};
  EXPECT_ERROR(read_prices(paths), InputError, "--duplicates first");
  EXPECT_THAT(read_prices(paths, {.duplicates = kFirst}).close, ElementsAre(10, 21, 31));
  const Prices last = read_prices(paths, {.duplicates = kLast});
  EXPECT_THAT(last.close, ElementsAre(10, 22, 32));
  EXPECT_THAT(last.notes, Contains("dropped 2 of 5 rows for a later row of the same time"));
}

TEST(PriceOptions, DropOrFillBadPrices) {
  const std::string text =
      kHeader + "5,7,9,6,-1,1\n4,0,,,8,1\n3,null,null,null,null,NaN\n2,4,6,3,5,1\n1,1,1,1,,1\n";
  EXPECT_ERROR(read_with(text), InputError,
               "line 2: the close '-1' is negative, but prices must be positive");
  EXPECT_THAT(read_with(text, kDrop).close, ElementsAre(5));
  EXPECT_THAT(read_with(text, kDrop).notes, Contains(HasSubstr("dropped 4 rows, first at line 2")));
  EXPECT_THAT(read_with(text, kDrop).notes, Contains(HasSubstr("a price was negative in 1 row")));
  const Prices filled = read_with(text, kFill);
  EXPECT_THAT(filled.open, ElementsAre(4, 5, 5, 7));
  EXPECT_THAT(filled.high, ElementsAre(6, 5, 8, 9));
  EXPECT_THAT(filled.low, ElementsAre(3, 5, 5, 6));
  EXPECT_THAT(filled.close, ElementsAre(5, 5, 8, 8));
  EXPECT_THAT(filled.volume, ElementsAre(1, 0, 1, 1));
}

TEST(PriceOptions, NeverExcuseGarbageOrAFileWithoutPrices) {
  EXPECT_ERROR(read_with("time,close\n1,5\n2,5x\n", kDrop), InputError,
               "line 3: the close '5x' is not a number");
  EXPECT_ERROR(read_with("time,close\n1,0\n", kDrop), InputError, "every row has");
  EXPECT_ERROR(read_with("time,close\n1,0\n", kFill), InputError, "no bar has a positive close");
}

TEST(PriceOptions, OnlyAZeroThatRoundingExplainsNeedsNone) {
  const Prices prices = read_with(kHeader + "1,0.2,0.2,0.0,0.1,1\n");
  EXPECT_THAT(prices.low, ElementsAre(0.1));
  EXPECT_THAT(prices.notes, Contains(HasSubstr("rounded to zero, in 1 row, first at line 2; to leave such")));
  for (const char* row :
       {"1,1.0,1.0,0.0,1.0,1", "1,0.1,0.1,0.00,0.1,1", "1,0.1,0.1,0,0.1,1", "1,0.1,0.1,0.1,0.0,1"}) {
    EXPECT_ERROR(read_with(kHeader + row), InputError, "must be positive") << row;
  }
}

TEST(PriceOptions, FillingGivesSoundBarsAndUsesNoLaterOne) {
  test::expect_property([] {
    std::string text = kHeader + "0,5,5,5,5,1\n";
    std::string earlier;
    const auto maybe = [](int price) { return *rc::gen::arbitrary<bool>() ? price : 0; };
    for (int bar = 1, bars = *rc::gen::inRange(2, 12); bar < bars; ++bar) {
      const int low = *rc::gen::inRange(1, 20);
      earlier = text;
      text +=
          fmt::format("{},{},{},{},{},1\n", bar, maybe(low + 1), maybe(low + 3), maybe(low), maybe(low + 2));
    }
    const Prices all = read_with(text, kFill);
    for (std::size_t bar = 0; bar < all.close.size(); ++bar) {
      const auto [least, most] = std::minmax(all.open[bar], all.close[bar]);
      RC_ASSERT(0 < all.low[bar] && all.low[bar] <= least && most <= all.high[bar]);
    }
    RC_ASSERT(read_with(earlier, kFill).close == std::vector(all.close.begin(), all.close.end() - 1));
  });
}

}  // namespace
}  // namespace headroom

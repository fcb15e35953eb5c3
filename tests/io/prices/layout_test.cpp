#include <fmt/format.h>
#include <gtest/gtest.h>

#include "headroom/io.hpp"
#include "headroom/message.hpp"
#include "io/text/timestamps.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using DateOrder = PriceOptions::DateOrder;

Prices read_layout(const std::string& text, const PriceOptions& options = {}) {
  return read_prices({test::Scratch().file("p.csv", text)}, options);
}

std::string first_time(const std::string& text, const PriceOptions& options = {}) {
  return io::iso_time(read_layout(text, options).time.at(0));
}

/// A bar a minute, each of which opens at the close before it. `format` has open, high, low and close as 1
/// to 4.
std::string walk(const char* format, double level, int first_bar = 0) {
  std::string text;
  for (int bar = first_bar; bar < first_bar + 60; ++bar) {
    const double open = level * (1 + (0.001 * (bar * bar % 11)));
    const double close = level * (1 + (0.001 * ((bar + 1) * (bar + 1) % 11)));
    const double margin = bar == first_bar ? 0 : 0.001 * level;
    text += fmt::format(fmt::runtime(format), 1'700'000'040 + (60 * bar), bar == first_bar ? close : open,
                        bar == first_bar ? close : std::max(open, close) + margin,
                        bar == first_bar ? close : std::min(open, close) - margin, close);
  }
  return text;
}

TEST(PriceLayout, AFlagOrABlankIsNoAdjustedClose) {
  for (const char* flag : {"1", "0", "True", "", "1.0"}) {
    const Prices prices =
        read_layout(fmt::format("date,close,adjusted\n2024-01-12,3,{0}\n2024-01-13,4,{0}\n", flag));
    EXPECT_THAT(prices.close, ElementsAre(3, 4)) << flag;
  }
  EXPECT_THAT(read_layout("date,close,adjusted\n2024-01-12,2,1\n2024-01-13,4,2\n").close, ElementsAre(1, 2));
}

TEST(PriceLayout, ARowOfTickersTellsWhoseColumnsTheyAre) {
  for (const char* header :
       {"Price,Open,Close,Open,Close\nTicker,A,A,B,B", "Ticker,A,A,B,B\nPrice,Open,Close,Open,Close"}) {
    const Prices prices =
        read_layout(fmt::format("{}\nDate,,,,\n2024-01-12,2,3,4,5\n", header), {.symbol = "b"});
    EXPECT_THAT(prices.open, ElementsAre(4)) << header;
    EXPECT_THAT(prices.close, ElementsAre(5)) << header;
  }
}

TEST(PriceLayout, TheCloseBringsItsOwnOpenAndBeatsTheLastTrade) {
  const std::string sides = "date,BidOpen,BidClose,AskOpen,AskClose\n2024-01-12,2,3,4,5\n";
  EXPECT_THAT(read_layout(sides, {.columns = {{"close", "AskClose"}}}).open, ElementsAre(4));
  EXPECT_THAT(read_layout("TradDt,OpnPric,ClsPric,LastPric\n2024-01-12,2,3,4\n").close, ElementsAre(3));
}

TEST(PriceLayout, AYearIsNoUnixStamp) {
  EXPECT_ERROR(read_layout("Date,Close\n1950,2\n"), InputError, "may be a year");
}

TEST(PriceLayout, FindsPricesUnderASymbolOrAUnit) {
  for (const char* header : {"Date,AAPL.Open,AAPL.Close", "date,Open (USD),Close (USD)",
                             "date,1. open,4. close", "when,BidOpen,BidClose", "date,open_btc,close_btc"}) {
    const Prices prices = read_layout(fmt::format("{},Prev Close\n2024-01-12,2,3,9\n", header));
    EXPECT_THAT(prices.open, ElementsAre(2)) << header;
    EXPECT_THAT(prices.close, ElementsAre(3)) << header;
  }
  const std::string two = "Date,A.Open,A.Close,B.Open,B.Close\n2024-01-12,2,3,4,5\n";
  EXPECT_ERROR(read_layout(two), InputError, "'A.Close', 'B.Close' may be the close");
  EXPECT_THAT(read_layout(two, {.symbol = "b"}).open, ElementsAre(4));
  EXPECT_THAT(read_layout("Daily close prices\nobservation,SP500\n2024-01-12,7\n").close, ElementsAre(7));
}

TEST(PriceLayout, ColumnsSettleAnyHeader) {
  const std::string text = "Kurs;Dzień;Otwarcie;Godzina\n5;2024-01-12;4;930\n";
  EXPECT_ERROR(read_layout(text), InputError, "--columns time=NAME,close=NAME");
  const PriceOptions named{.columns = {{"date", "Dzień"}, {"time", "4"}, {"close", "kurs"}, {"open", "3"}}};
  EXPECT_EQ(first_time(text, named), "2024-01-12T09:30:00Z");
  EXPECT_THAT(read_layout(text, named).open, ElementsAre(4));
  EXPECT_THAT(read_layout("X,1705017600,8,9\n", {.columns = {{"time", "2"}, {"close", "4"}}}).close,
              ElementsAre(9));
  EXPECT_THAT(read_layout("time,close,volume\n1,5,-7\n", {.columns = {{"volume", ""}}}).volume, IsEmpty());
  EXPECT_ERROR(read_layout("time,close\n1,5\n", {.columns = {{"open", "3"}}}), InputError,
               "'3' as the open, which is no column");
  EXPECT_ERROR(read_layout("time,close\n1,5\n", {.columns = {{"shut", "2"}}}), InputError, "not 'shut'");
}

TEST(PriceLayout, AnAssumedOrderMustFitNearlyEveryBar) {
  EXPECT_EQ(read_layout(walk("{0},{1},{2},{3},{4}\n", 100)).close.size(), 60U);
  EXPECT_ERROR(read_layout(walk("{0},{3},{2},{1},{4}\n", 100)), InputError, "--columns");
  EXPECT_ERROR(read_layout(walk("{0},{4},{2},{3},{1}\n", 100)), InputError, "--columns");
}

TEST(PriceLayout, DigitsThatReadAsDatesAreDates) {
  EXPECT_EQ(first_time("t,close\n2024011222,5\n"), "2024-01-12T22:00:00Z");
  EXPECT_EQ(first_time("unix,close\n2024011222,5\n"), "2034-02-20T01:20:22Z");
  EXPECT_EQ(first_time("t,close\n1701011200,5\n"), "2023-11-26T15:06:40Z");
  EXPECT_EQ(first_time("t,close\n20240112093500250,5\n"), "2024-01-12T09:35:00.25Z");
  EXPECT_EQ(first_time("t,close\n192607,5\n192608,5\n"), "1926-07-01T00:00:00Z");
  EXPECT_EQ(first_time("t,close\n2012024,5\n13012024,5\n"), "2024-01-02T00:00:00Z");
  EXPECT_ERROR(read_layout("t,close\n02012024,5\n"), InputError, "--date-order day-first");
  EXPECT_ERROR(read_layout("t,close\n240112,5\n"), InputError, "--date-order year-first");
  for (const char* date : {"240112", "24-01-12", "2401120000", "2024-01-12"}) {
    EXPECT_EQ(first_time(fmt::format("t,close\n{},5\n", date), {.date_order = DateOrder::kYearFirst}),
              "2024-01-12T00:00:00Z")
        << date;
  }
}

TEST(PriceLayout, ABareClockIsReadByItsColumnsLongest) {
  EXPECT_EQ(first_time("date,time,close\n20240112.0,930.0,5\n"), "2024-01-12T09:30:00Z");
  EXPECT_ERROR(read_layout("date,time,close\n20240112,\"2,200\",5.5\n"), InputError, "is not a valid date");
  EXPECT_EQ(first_time("date,time,close\n20240112,500,5\n20240112,2215,5\n"), "2024-01-12T05:00:00Z");
  EXPECT_EQ(first_time("date,time,close\n20240112,500,5\n20240112,93000,5\n"), "2024-01-12T00:05:00Z");
  EXPECT_EQ(first_time("date,time,close\n2024-01-12 00:00:00,9,5\n2024-01-12 00:00:00,23,5\n"),
            "2024-01-12T09:00:00Z");
}

TEST(PriceLayout, ATimeColumnMayHaveAnyName) {
  EXPECT_EQ(
      first_time(
          "turnover,close,stamp\n900000000,5,1705017600\n800000000,5,1705017660\n950000000,5,1705017720\n"),
      "2024-01-12T00:00:00Z");
}

TEST(PriceLayout, ACloseTimeMarksTheBarsEnd) {
  const auto first_open = [](const char* first, const char* second) {
    return first_time(fmt::format("close_time,close\n{},5\n{},6\n", first, second));
  };
  EXPECT_EQ(first_open("1705017659999", "1705017719999"), "2024-01-12T00:00:00Z");
  EXPECT_EQ(first_open("2024-01-12 10:00Z", "2024-01-12 11:00Z"), "2024-01-12T09:00:00Z");
  EXPECT_EQ(first_open("2024-01-11 16:00-05", "2024-01-12 16:00-05"), "2024-01-11T05:00:00Z");
  EXPECT_EQ(first_open("2024-02-29 23:59:59Z", "2024-03-31 23:59:59Z"), "2024-02-01T00:00:00Z");
  EXPECT_EQ(first_open("2024-01-11", "2024-01-12"), "2024-01-11T00:00:00Z");
}

TEST(PriceLayout, ReadsIndianDigitGroups) {
  EXPECT_THAT(read_layout("time;close\n1;1,23,45,678.5\n2;78,71,220\n").close,
              ElementsAre(12'345'678.5, 7'871'220));
  EXPECT_ERROR(read_layout("time;close\n1;1.5\n2;1,23,45\n"), InputError, "is not a number");
}

TEST(PriceLayout, ScalesPricesToTheAdjustedClose) {
  const std::string text =
      "date,open,high,low,close,adj "
      "close,volume\n2024-01-11,396,408,392,400,100,7\n2024-01-12,101,103,99,102,102,8\n";
  const Prices prices = read_layout(text);
  EXPECT_THAT((std::vector{prices.open[0], prices.high[0], prices.low[0], prices.close[0], prices.volume[0]}),
              ElementsAre(99, 102, 98, 100, 7));
  EXPECT_THAT(prices.notes, ElementsAre(HasSubstr("--adjust none")));
  EXPECT_THAT(read_layout(text, {.adjust = PriceOptions::Adjust::kNone}).close, ElementsAre(400, 102));
  EXPECT_THAT(read_layout(text, {.columns = {{"adj_close", ""}}}).notes,
              ElementsAre(HasSubstr("as in a split of 4 to 1")));
  EXPECT_THAT(read_layout(text, {.columns = {{"close", "adj close"}}}).open, IsEmpty());
  EXPECT_ERROR(read_layout(text + "2024-01-15,101,103,99,102,,8\n"), InputError,
               "line 4: the adjusted close is empty");
}

TEST(PriceLayout, WeekendsAndHolidaysAreNoGaps) {
  const std::string easter =
      "date,close\n2024-03-26,5\n2024-03-27,5\n2024-03-28,5\n2024-04-02,5\n2024-04-03,5\n";
  EXPECT_THAT(read_layout(easter).notes, IsEmpty());
  EXPECT_THAT(read_layout(easter + "2024-05-03,5\n").notes,
              ElementsAre(HasSubstr("with 1 gap; the longest is 30 d")));
  EXPECT_THAT(read_layout(easter + "2024-03-23,5\n2024-03-24,5\n2024-03-25,5\n").notes,
              testing::Contains(HasSubstr("with 1 gap")));
}

TEST(PriceLayout, ANegativePriceGetsNoAdviceToHideIt) {
  EXPECT_THAT([] { read_layout("time,low,close\n1,-4,\n"); },
              testing::ThrowsMessage<InputError>(
                  testing::AllOf(HasSubstr("negative"), Not(HasSubstr("--bad-prices")))));
}

TEST(PriceLayout, ARefusalHoldsItsOptionsAsData) {
  const auto spelled = [](const OptionError& error) {
    return error.message().text(
        [](const OptionName& option) { return "<" + option.name + ":" + option.value + ">"; });
  };
  EXPECT_THAT([] { read_layout("time,close\n1,\n"); },
              testing::Throws<OptionError>(testing::ResultOf(spelled, HasSubstr("<bad_prices:drop>"))));
}

TEST(PriceSymbols, AColumnOfSeveralIsRefusedOrSettled) {
  const test::Scratch scratch;
  const std::vector paths{scratch.file("mon.csv", "ticker,time,close\nAA,1,10\nBB,1,50\n"),
                          scratch.file("tue.csv", "ticker,time,close\nCC,2,7\nBB,2,51\n")};
  EXPECT_ERROR(read_prices(paths), InputError, "3 symbols, 'AA', 'BB', 'CC'; pass --each or --symbol");
  EXPECT_THAT(read_prices(paths, {.symbol = "bb"}).close, ElementsAre(50, 51));
  EXPECT_ERROR(read_prices(paths, {.symbol = "DD"}), InputError, "only 'AA', 'BB', 'CC'");
  const std::vector<SymbolPrices> all = read_symbols(paths);
  ASSERT_EQ(all.size(), 3U);
  EXPECT_EQ(all[1].symbol, "BB");
  EXPECT_THAT(all[1].prices.close, ElementsAre(50, 51));
  EXPECT_THAT(read_layout("contract,time,close\nH4,1,10\nM4,2,11\n", {.columns = {{"symbol", ""}}}).close,
              ElementsAre(10, 11));
}

TEST(PriceSymbols, FilesOfDifferentInstrumentsAreNotJoined) {
  const test::Scratch scratch;
  const auto file = [&](const char* name, double level, int first_bar) {
    return scratch.file(name, walk("{0},{4}\n", level, first_bar));
  };
  const std::filesystem::path first = file("AA-1.csv.zst", 100, 0);
  EXPECT_ERROR(read_prices({first, file("BB.csv", 160, 60)}), InputError, "different instruments");
  EXPECT_ERROR(
      read_prices({first, file("AA-2.csv", 130, 30)}, {.duplicates = PriceOptions::Duplicates::kLast}),
      InputError, "--each");
  EXPECT_EQ(read_prices({first, file("later.csv", 103, 60)}).close.size(), 120U);
  EXPECT_EQ(
      read_prices({first, file("AA-3.csv", 900, 9000), file("BB.csv", 5, 0)}, {.symbol = "AA"}).close.size(),
      120U);
  EXPECT_EQ(read_symbols({first}).at(0).symbol, "AA-1");
}

TEST(PriceJsonLayout, ReadsLinesAndColumns) {
  for (
      const char* text :
      {"{\"t\": 1705017600, \"c\": 5}\n\n{\"t\": 1705017660, \"c\": 6}\n",
       R"({"s": "ok", "t": [1705017600, 1705017660], "c": [5, 6]})",
       R"({"meta": {"a": "b"}, "bars": {"2024-01-12": {"4. close": "5"}, "2024-01-13": {"4. close": "6"}}})"}) {
    EXPECT_THAT(read_layout(text).close, ElementsAre(5, 6)) << text;
    EXPECT_EQ(first_time(text), "2024-01-12T00:00:00Z") << text;
  }
  EXPECT_ERROR(read_layout("[1, 5]\n[2, 6]\n[3,"), InputError, "line 3: the JSON is truncated");
  EXPECT_ERROR(read_layout(R"({"t": [1, 2], "c": [5]})"), InputError, "not equally long");
}

}  // namespace
}  // namespace headroom

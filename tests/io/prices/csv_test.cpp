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
using testing::IsEmpty;

constexpr std::int64_t kDay = 86'400'000'000'000;
constexpr std::int64_t kJanuary12 = 19'734 * kDay;

Prices read(const std::string& text) { return read_prices({test::Scratch().file("p.csv", text)}); }

void expect_the_two_bars(const std::string& text, const std::string& note = "") {
  SCOPED_TRACE(text);
  const Prices prices = read(text);
  EXPECT_THAT(prices.time, ElementsAre(kJanuary12, kJanuary12 + kDay));
  EXPECT_THAT(prices.close, ElementsAre(1234.5, 7));
  if (!note.empty()) {
    EXPECT_THAT(prices.notes, Contains(HasSubstr(note)));
  }
}

TEST(PriceCsv, FindsColumnsByName) {
  const Prices prices =
      read("Volume,Prev Close,CLOSE,<low>,High ,open,Date\n6,9,4,1,5,2,2024-01-12T00:00Z\n");
  EXPECT_THAT(prices.time, ElementsAre(kJanuary12));
  EXPECT_THAT((std::vector{prices.open.at(0), prices.high.at(0), prices.low.at(0), prices.close.at(0),
                           prices.volume.at(0)}),
              ElementsAre(2, 5, 1, 4, 6));
  EXPECT_THAT(prices.notes, IsEmpty());
  EXPECT_THAT(read("time,close\n1705017600,4\n").open, IsEmpty());
}

TEST(PriceCsv, ReadsTextAsEditorsSaveIt) {
  expect_the_two_bars("date,close\n2024-01-12,1234.5\n2024-01-13,7");
  expect_the_two_bars("\xEF\xBB\xBF\"date\",close\r\n2024-01-12,1234.5\r\r\n2024-01-13,7\r\n");
  expect_the_two_bars("date,close\r2024-01-12,1234.5\r2024-01-13,7\r");
  expect_the_two_bars("\ndate , close,\n  \n2024-01-12, 1.2345e3,\n,,\n2024-01-13, \"7\" ,\n\n");
  expect_the_two_bars("date,note,close\n2024-01-12,\"a,\"\"b\"\"\nc\",1234.5\n2024-01-13,5\" disk,7\n");
  expect_the_two_bars("date,close\n2024-01-12,1234.5\ndate,close\n2024-01-13,7\n");
}

TEST(PriceCsv, ReadsUtf16InBothOrdersByItsMark) {
  for (const bool big_endian : {false, true}) {
    std::string bytes;
    for (const char16_t unit :
         std::u16string_view(u"\uFEFFdate\tclose\r\n2024-01-12\t1\u202F234,5\r\n2024-01-13\t7")) {
      const auto high = static_cast<char>(unit >> 8U);
      const auto low = static_cast<char>(unit & 0xFFU);
      bytes += big_endian ? std::string{high, low} : std::string{low, high};
    }
    expect_the_two_bars(bytes);
    EXPECT_ERROR(read(bytes.substr(2)), InputError, "UTF-16 without a byte-order mark, save it as UTF-8");
    EXPECT_ERROR(read(bytes + "\xDC\xDC"), InputError, "half of a character");
    EXPECT_ERROR(read(bytes.substr(0, bytes.size() - 1)), InputError, "truncated");
  }
}

TEST(PriceCsv, ReadsNumbersAndDatesAsSpreadsheetsShowThem) {
  expect_the_two_bars("date;close\n12.01.2024;1.234,5\n13.01.2024;7\n", "decimal commas");
  expect_the_two_bars("date|close\n12/01/2024|1'234.5\n13/01/2024|7\n", "day first");
  expect_the_two_bars("date,price\n1/12/2024,\"1,234.5\"\n1/13/2024,7\n", "month first");
  expect_the_two_bars("Date,Close/Last\n01/13/2024,$7\n01/12/2024,\"$1,234.50\"\n");
  expect_the_two_bars("date;close\n12.01.2024;1.234,50\u00A0\u20AC\n13.01.2024;7 \u20AC\n");
  expect_the_two_bars("date,close\n12-Jan-24,1234.5\n13-Jan-24,7\n", "two digits");
  expect_the_two_bars("date,time,close\n20240112,000000,1234.5\n20240113,000000,7\n");
  expect_the_two_bars("date,time,last\n12 Jan,1705017600,1234.5\n13 Jan,1705104000,7\n",
                      "'last' as the close");
  expect_the_two_bars("open_time,close\n1705017600000,1234.5\n1705104000000000,7\n", "milliseconds");
  EXPECT_THAT(read("date;close\n01.02.2024;1,250\n02.02.2024;1,5\n").close, ElementsAre(1.25, 1.5));
}

TEST(PriceCsv, SkipsTitlesAndLabels) {
  const std::string bars = "2024-01-12,1234.5\n2024-01-13,7\n";
  expect_the_two_bars("sep=,\nExported,2024-02-01\n\ndate,close\n" + bars, "above the header on line 4");
  expect_the_two_bars("Price,Close\nTicker,0700.HK\nDate,\n" + bars, "skipped line 2");
  expect_the_two_bars(",Close\n" + bars);
}

TEST(PriceCsv, TakesColumnsByPositionOnlyWhereThatIsSafe) {
  expect_the_two_bars("2024-01-12,1234.5\n2024-01-13,7\n", "no header");
  expect_the_two_bars("2024.01.12,00:00,9,2000,8,1234.5,0\n2024.01.13,00:00,9,9,6,7,0\n",
                      "low, close, volume");
  expect_the_two_bars("20240112,000000,9,2000,8,1234.5,0\n20240113,000000,9,9,6,7,0\n");
  EXPECT_ERROR(read("1705017600,8,12,9,11,100\n"), InputError, "line 1: expected a header");
  EXPECT_ERROR(read("date,volume\n2024-01-12,5\n"), InputError,
               "no close column: found 'date', 'volume'; pass --columns");
}

TEST(PriceCsv, SaysWhatItDidWithVolumes) {
  const Prices prices = read("time,close,Vol.\n1,5,65.59K\n2,5,\n3,5,1.5B\n");
  EXPECT_THAT(prices.volume, ElementsAre(65'590, 0, 1.5e9));
  EXPECT_THAT(prices.notes, Contains("took an empty volume as 0 in 1 of 3 rows"));
  EXPECT_THAT(read("time,close,volume\n1,5,\n").volume, IsEmpty());
  EXPECT_ERROR(read("time,close,volume\n1,5,-2\n"), InputError, "line 2: the volume '-2' is negative");
  EXPECT_THAT(read("time,close,volume\n1,5,NaN\n2,5,-1.0\n").volume, IsEmpty());
}

TEST(PriceCsv, NotesBarsThatLeaveTheirRange) {
  EXPECT_THAT(read("time,open,high,low,close\n1,2,3,1,3\n2,4,3,1,2\n3,2,3,2,1\n").notes,
              Contains(HasSubstr("outside the low and high in 2 of 3 bars, first at 1970-01-01T00:00:02Z")));
}

TEST(PriceCsv, RefusesAmbiguity) {
  EXPECT_ERROR(read("date,close\n01/02/2024,5\n01/03/2024,6\n"), InputError,
               "p.csv, line 2: the date '01/02/2024' is ambiguous");
  EXPECT_ERROR(read("date,close\n13/02/2024,5\n02/14/2024,6\n"), InputError, "line 3: the time '02/14/2024'");
  EXPECT_ERROR(read("time;close\n1;5\n2;1,234\n"), InputError, "line 3: the number '1,234' is ambiguous");
  EXPECT_ERROR(read("time;close\n1;1,5\n2;1.5\n"), InputError, "line 3: the close '1.5' has another decimal");
  EXPECT_ERROR(read("date,close\n45303,5\n"), InputError, "a spreadsheet's day number");
  EXPECT_ERROR(read("unix,close\n1.70502E+12,5\n"), InputError, "may have been rounded");
  EXPECT_ERROR(read("time,close,Close\n1,5,5\n2,5,6\n"), InputError,
               "line 3: columns 2 and 3 are both named");
}

TEST(PriceCsv, NamesTheLineOfABadRow) {
  const auto read_row = [](const std::string& row) {
    return read("date,note,close\r\n2024-01-12,\"two\r\nlines\",1.5\r\n\r\n" + row);
  };
  EXPECT_ERROR(read_row("2024-01-13,,nan"), InputError, "p.csv, line 5: the close 'nan' is NaN");
  EXPECT_ERROR(read_row("2024-01-13,,inf"), InputError, "line 5: the close 'inf' is infinite");
  EXPECT_ERROR(read_row("2024-01-13,,null"), InputError, "line 5: the close 'null' is not a number");
  EXPECT_ERROR(read_row("2024-01-13,,\"1\"2"), InputError, "is not a number");
  EXPECT_ERROR(read_row("2024-01-13,,"), InputError, "line 5: the close is empty");
  EXPECT_ERROR(read_row("2024-01-13,,0"), InputError,
               "line 5: the close is '0', but prices must be positive");
  EXPECT_ERROR(read_row("2024-01-13,,-1"), InputError, "must be positive");
  EXPECT_ERROR(read_row("2024-01-13,"), InputError, "line 5: expected 3 columns, found 2");
  EXPECT_ERROR(read_row("2024-01-13,,1,5"), InputError, "line 5: expected 3 columns, found 4");
  EXPECT_ERROR(read_row("2024-01-13,,\"1.5"), InputError, "line 5: a quote is never closed");
  EXPECT_ERROR(read_row("Total,,1.5"), InputError, "line 5: the time 'Total' is not a valid date");
  EXPECT_ERROR(read_row(",,1.5"), InputError, "line 5: the time is empty");
}

TEST(PriceCsv, RefusesWhatHoldsNoBars) {
  EXPECT_ERROR(read_prices({}), InputError, "no price file");
  EXPECT_ERROR(read("\r\n"), InputError, "p.csv: the file is empty");
  EXPECT_ERROR(read("date,close\n"), InputError, "line 1: no bars follow the header");
  EXPECT_ERROR(read("open,close\n1,2\n"), InputError, "names no time column");
}

TEST(PriceCsv, NamesThePythonCallForParquetAndFeather) {
  EXPECT_ERROR(read("PAR1"), InputError, "Parquet file, which Headroom reads from Python: headroom.sweep(\"");
  EXPECT_ERROR(read("ARROW1"), InputError, "Feather file, which Headroom reads from Python");
}

TEST(PriceCsv, ADamagedFileGivesSoundBarsOrAnInputError) {
  test::expect_property([] {
    std::string text =
        "Date,Time,Open,Close,Volume\n13.01.2024,09:30,\"1,234.5\",2,3K\n14.01.2024,09:31,4,5,6\n";
    for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
      text[*rc::gen::inRange<std::size_t>(0, text.size())] =
          *rc::gen::elementOf(std::string("\",;.\n\r -0:e"));
    }
    try {
      const Prices prices = read(text);
      RC_ASSERT(!prices.time.empty() && prices.close.size() == prices.time.size());
      RC_ASSERT(std::ranges::min(prices.close) > 0);
    } catch (const InputError& error) {
      RC_ASSERT(std::string(error.what()).find("p.csv, line ") != std::string::npos);
    }
  });
}

}  // namespace
}  // namespace headroom

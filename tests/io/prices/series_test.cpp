#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "headroom/io.hpp"
#include "io/bytes/archives.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::int64_t kSecond = 1'000'000'000;

Prices join(const std::string& first, const std::string& second) {
  const test::Scratch scratch;
  return read_prices({scratch.file("a.csv", first), scratch.file("b.csv.gz", second)});
}

TEST(PriceSeries, JoinsFilesByTimeAndSaysSharedNotesOnce) {
  const Prices prices = join("time,close\n4,40\n3,30\n", "close;time\n10;1\n20.5;2\n");
  EXPECT_THAT(prices.close, ElementsAre(10, 20.5, 30, 40));
  EXPECT_THAT(prices.notes, ElementsAre("times are Unix seconds", HasSubstr("a.csv: reversed the rows")));
}

TEST(PriceSeries, DropsExactRepeatsAndRefusesConflicts) {
  const Prices prices = join("time,close\n1,10\n2,20\n", "time,close\n2,20\n3,30\n");
  EXPECT_THAT(prices.close, ElementsAre(10, 20, 30));
  EXPECT_THAT(prices.notes, Contains("dropped 1 of 4 rows as exact repeats"));
  const auto conflict = [] { return join("time,close\n2,20\n1,10\n", "time,close\n\n2,21\n"); };
  EXPECT_ERROR(conflict(), InputError, "b.csv.gz, line 3: duplicate time");
  EXPECT_ERROR(conflict(), InputError,
               "a.csv, line 2 has the same time, but its close is 20 and this one is 21");
}

TEST(PriceSeries, KeepsOnlyTheColumnsThatEveryFileHas) {
  const Prices prices = join("time,open,close,volume\n1,9,10,1\n", "time,close,volume\n2,20,2\n");
  EXPECT_TRUE(prices.open.empty());
  EXPECT_THAT(prices.volume, ElementsAre(1, 2));
  EXPECT_THAT(prices.notes, Contains(HasSubstr("b.csv.gz: has no open column")));
}

TEST(PriceSeries, AnyDealOfTheRowsGivesTheSameSeries) {
  test::expect_property([] {
    std::vector<std::int64_t> times;
    std::vector<double> closes;
    std::vector<std::string> rows;
    for (int bar = 0, bars = *rc::gen::inRange(2, 30); bar < bars; ++bar) {
      times.push_back((1'700'000'000 + 60 * bar) * kSecond);
      closes.push_back(*rc::gen::inRange(1, 1'000'000'000) / 7e3);
      const std::int64_t unit = *rc::gen::element(1, 1'000, 1'000'000, 1'000'000'000);
      rows.insert(rows.end(), *rc::gen::inRange(1, 3),
                  fmt::format("{},{}\n", times.back() / unit, closes.back()));
    }
    std::ranges::shuffle(rows, std::mt19937(*rc::gen::arbitrary<unsigned>()));
    const auto cut = rows.begin() + *rc::gen::inRange<std::ptrdiff_t>(1, std::ssize(rows));
    const std::string header = "time,close\n";
    const Prices prices =
        join(std::accumulate(rows.begin(), cut, header), std::accumulate(cut, rows.end(), header));
    RC_ASSERT(prices.time == times);
    RC_ASSERT(prices.close == closes);
  });
}

struct PublicSeries {
  std::vector<std::string> files;
  std::size_t bars;
  std::int64_t first_second;
  double first_close;
  double last_close;
};

TEST(PriceSeries, ReadsThePublicFiles) {
  HEADROOM_NEEDS_DATA();
  const std::vector<std::string> months{"FILUSDT-1m-2023-10.csv.gz", "FILUSDT-1m-2023-08.csv.gz",
                                        "FILUSDT-1m-2023-11.csv.gz", "FILUSDT-1m-2023-09.csv.gz"};
  const std::vector<PublicSeries> all{
      {months, 175'680, 1'690'848'000, 4.252, 4.387},
      {{"random_walk_150k.csv.gz"}, 150'000, 1'704'067'200, 30007.31410137053, 20077.278176368407},
      {{"binance_spot_ms_noheader.csv"}, 10, 1'637'971'200, 2.854e-05, 2.865e-05},
      {{"kraken_BTCUSDC_1m.csv.gz"}, 56'717, 1'672'531'200, 16522.66, 28485.09},
      {{"yahoo_classic_BTC-USD.csv"}, 243, 1'612'137'600, 33537.175781, 48116.941406},
      {{"yfinance_multiheader_BTC-USD.csv"}, 3623, 1'451'606'400, 434.3340148925781, 85942.140625},
      {{"yfinance_tz_EWG.csv"}, 662, 1'641'186'000, 30.576433181762695, 32.040000915527344},
      {{"mt5_EURUSD_H1.csv"}, 7728, 1'704'153'600, 1.10432, 1.08294},
      {{"cryptodatadownload_BTCUSDT_d.csv"}, 3142, 1'502'928'000, 4285.08, 66797.37},
      {{"btpy_GOOG.csv"}, 2148, 1'092'873'600, 100.34, 806.19},
      {{"investing_BTC.csv"}, 4999, 1'279'411'200, 0.1, 67211.9},
      {{"freqtrade_UNITTEST_BTC-1m.json"}, 13'681, 1'509'836'520, 0.00162008, 0.00270002},
  };
  for (const auto& [files, bars, first_second, first_close, last_close] : all) {
    std::vector<std::filesystem::path> paths;
    paths.reserve(files.size());
    for (const std::string& file : files) paths.push_back(test::data_folder() / "prices" / file);
    const Prices prices = read_prices(paths);
    EXPECT_EQ(std::tuple(prices.close.size(), prices.time.front(), prices.close.front(), prices.close.back()),
              std::tuple(bars, first_second * kSecond, first_close, last_close))
        << files.front();
  }
}

TEST(PriceSeries, ReportsGapsButNotSummerTimeOrShortMonths) {
  EXPECT_THAT(join("time,close\n0,1\n60,1\n120,1\n240,1\n", "time,close\n300,1\n5700,1\n").notes,
              Contains("bars are 1 min apart, with 2 gaps; the longest is 1.5 h, from 1970-01-01T00:05:00Z"));
  const auto no_gap = testing::Not(Contains(HasSubstr("gap")));
  EXPECT_THAT(join("date,close\n2024-01-01,1\n2024-02-01,1\n", "date,close\n2024-03-01,1\n").notes, no_gap);
  EXPECT_THAT(join("date,close\n2024-11-02T00:00-04,1\n2024-11-03T00:00-04,1\n",
                   "date,close\n2024-11-04T00:00-05,1\n")
                  .notes,
              no_gap);
}

TEST(PriceSeries, JoinsTheTablesOfAZipArchive) {
  const auto read = [](const std::vector<test::Packed>& files) {
    return read_prices({test::Scratch().file("p.zip", test::zip_of(files))});
  };
  const Prices prices =
      read({{"b.CSV", "time,close\n2,20\n"}, {"report.txt", "Hello"}, {"a.csv", "time,close\n1,10\n"}});
  EXPECT_THAT(prices.close, ElementsAre(10, 20));
  EXPECT_THAT(prices.notes, Contains("read 2 of the archive's 3 files"));
  EXPECT_ERROR(read({{"bars", "time,close\n1,x\n"}}), InputError, "p.zip:bars, line 2: the close 'x'");
  EXPECT_ERROR(read({{"a.pdf", "x"}, {"b.pdf", "x"}}), InputError, "holds the prices");
}

}  // namespace
}  // namespace headroom

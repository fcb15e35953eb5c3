// Against tables that other programs made from real prices.
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "backtest/fixtures.hpp"
#include "headroom/io.hpp"
#include "support/machine.hpp"

namespace headroom::test {
namespace {

using Columns = std::map<std::string, std::vector<double>>;

bool read_name(std::istream& header, std::string& name) {
  if (header.peek() != '"') return static_cast<bool>(std::getline(header, name, ','));
  return static_cast<bool>((header >> std::quoted(name)).ignore());
}

Columns read_columns(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::string header;
  std::getline(file, header);
  Columns columns;
  for (std::string line; std::getline(file, line);) {
    std::istringstream names(header);
    std::istringstream cells(line);
    for (std::string name, cell; read_name(names, name) && std::getline(cells, cell, ',');) {
      columns[name].push_back(std::stod(cell));
    }
  }
  return columns;
}

Prices filecoin() {
  std::vector<std::filesystem::path> months;
  for (int month = 8; month <= 11; ++month)
    months.push_back(data_folder() / fmt::format("prices/FILUSDT-1m-2023-{:02}.csv.gz", month));
  return read_prices(months);
}

class SweepTables : public OnEveryDevice {
 protected:
  static SweepResult expect_table(const Prices& prices, const std::string& name, Fill fill,
                                  Rounding rounding) {
    Columns table = read_columns(data_folder() / "prices" / name);
    EXPECT_GE(table.size(), 5);
    SweepResult result = sweep(prices, Strategy::named("hma-hma3"), {{.name = "n", .values = table["n"]}},
                               {.fee = 0.00045, .fill = fill, .rounding = rounding, .device = device()});
    EXPECT_TRUE(result.check.passed) << result.check.mismatch;
    table.erase("n");
    for (const auto& [metric, expected] : table) {
      const auto column = std::ranges::find(Metrics::kNames, metric) - Metrics::kNames.begin();
      for (std::size_t row = 0; row < expected.size(); ++row) {
        EXPECT_NEAR(result.rows[row].values().at(column), expected[row],
                    1e-8 * std::max(1.0, std::abs(expected[row])))
            << metric << " in row " << row;
      }
    }
    return result;
  }
};

HEADROOM_ON_EVERY_DEVICE(SweepTables);

TEST_P(SweepTables, TheClassicSweep) {
  HEADROOM_NEEDS_DATA();
  const Prices prices = read_prices({data_folder() / "prices/random_walk_150k.csv.gz"});
  EXPECT_EQ(
      expect_table(prices, "random_walk_150k.expected.csv", Fill::kClose, Rounding::kNearest).total_trades,
      479'016);
}

TEST_P(SweepTables, TickPricesFilledAtTheClose) {
  HEADROOM_NEEDS_DATA();
  expect_table(filecoin(), "FILUSDT.expected.csv", Fill::kClose, Rounding::kFloor);
}

TEST_P(SweepTables, EveryMetricWithTheDefaults) {
  HEADROOM_NEEDS_DATA();
  EXPECT_EQ(expect_table(filecoin(), "FILUSDT.next-open.expected.csv", Fill::kAuto, Rounding::kFloor).fill,
            Fill::kNextOpen);
}

/// The rule language can state the comparison itself: the expected values ride along as the volume. So this
/// holds the kernels and, through the check, the reference to them, and to the bar on which they start.
void expect_series(Prices prices, const std::string& indicator, const std::vector<double>& expected,
                   Device device) {
  constexpr double kLift = 1000;
  ASSERT_EQ(prices.close.size(), expected.size()) << indicator;
  prices.volume.clear();
  for (const double value : expected) prices.volume.push_back(std::isnan(value) ? 0 : kLift + value);
  const auto defined =
      static_cast<double>(std::ranges::count_if(expected, [](double x) { return !std::isnan(x); }));
  ASSERT_GT(defined, 100) << indicator;
  const SweepResult result =
      sweep(prices, {.long_rule = fmt::format("abs({} + {} - volume) < x", indicator, kLift)},
            {Parameter::parse("x=5e-9,1e9")}, {.fill = Fill::kClose, .device = device});
  EXPECT_TRUE(result.check.passed) << indicator << ": " << result.check.mismatch;
  for (const Metrics& row : result.rows)
    EXPECT_DOUBLE_EQ(row.exposure * std::ssize(expected), defined) << indicator;
}

TEST_P(SweepTables, IndicatorsAreTaLibs) {
  HEADROOM_NEEDS_DATA();
  const Prices prices = read_prices({data_folder() / "indicators/skender_quotes.csv"});
  Columns table = read_columns(data_folder() / "indicators/talib_on_skender_quotes.csv");
  const std::map<std::string, std::string> indicators{{"sma20", "sma(20)"},
                                                      {"ema20", "ema(20)"},
                                                      {"wma20", "wma(20)"},
                                                      {"dema20", "dema(20)"},
                                                      {"tema20", "tema(20)"},
                                                      {"rsi14", "rsi"},
                                                      {"atr14", "atr(14)"},
                                                      {"bb20_up", "bb_upper(20, 2)"},
                                                      {"bb20_mid", "bb_middle"},
                                                      {"bb20_low", "sma(20) - 2 * stdev(20)"},
                                                      {"macd", "macd"},
                                                      {"macd_signal", "macd_signal(12, 26, 9)"},
                                                      {"macd_hist", "macd_hist(26, 12)"}};
  for (const auto& [column, indicator] : indicators)
    expect_series(prices, indicator, table.at(column), device());
  expect_series(prices, "bb_lower", table.at("bb20_low"), device());
}

TEST_P(SweepTables, IndicatorsAreSkenders) {
  HEADROOM_NEEDS_DATA();
  const Prices prices = read_prices({data_folder() / "indicators/skender_quotes.csv"});
  for (const std::string name : {"hma", "wma"}) {
    std::vector<double> expected;
    for (const auto& bar :
         nlohmann::json::parse(std::ifstream(data_folder() / ("indicators/skender_" + name + "14.json")))) {
      expected.push_back(bar.at(name).is_null() ? std::nan("") : bar.at(name).get<double>());
    }
    expect_series(prices, name + "(14)", expected, device());
  }
}

TEST_P(SweepTables, IndicatorsAreTradingViews) {
  HEADROOM_NEEDS_DATA();
  const auto path = data_folder() / "indicators/pynecore_tradingview_ma.csv";
  const Prices prices = read_prices({path});
  int compared = 0;
  for (const auto& [column, expected] : read_columns(path)) {
    if (!column.starts_with("ta.") || column.starts_with("ta.swma") || column.starts_with("ta.vwma"))
      continue;
    std::string indicator = column.substr(3);
    for (const auto& [name, formula] :
         std::map<std::string, std::string>{{"hl2", "(high + low) / 2"},
                                            {"hlc3", "(high + low + close) / 3"},
                                            {"hlcc4", "(high + low + 2 * close) / 4"},
                                            {"ohlc4", "(open + high + low + close) / 4"}}) {
      if (const auto at = indicator.find(name); at != std::string::npos)
        indicator.replace(at, name.size(), formula);
    }
    expect_series(prices, indicator, expected, device());
    ++compared;
  }
  EXPECT_EQ(compared, 13);
}

}  // namespace
}  // namespace headroom::test

#pragma once

#include <complex>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "headroom/matrix.hpp"
#include "headroom/prices.hpp"

namespace headroom {

using AnyMatrix = std::variant<Matrix, BasicMatrix<float>, BasicMatrix<std::complex<double>>,
                               BasicMatrix<std::complex<float>>>;

/// Reads Matrix Market, Harwell-Boeing, Rutherford-Boeing, .npy or rows of numbers: plain, compressed, or in
/// a tar or zip archive. A vector becomes one column. Only .npy gives FP32 entries.
AnyMatrix read_any_matrix(const std::filesystem::path& path);

/// The same in FP64, refusing a complex matrix.
Matrix read_matrix(const std::filesystem::path& path);

/// Writes .mtx, .npy or .csv, by the path's ending. A failure leaves an earlier file whole.
void write_matrix(const std::filesystem::path& path, MatrixView<const double> matrix);
void write_matrix(const std::filesystem::path& path, MatrixView<const float> matrix);
void write_matrix(const std::filesystem::path& path, MatrixView<const std::complex<double>> matrix);
void write_matrix(const std::filesystem::path& path, MatrixView<const std::complex<float>> matrix);

/// Settles what price files leave open. Under the defaults such a file is refused, with the line.
struct PriceOptions {
  enum class DateOrder : std::uint8_t { kAuto, kDayFirst, kMonthFirst, kYearFirst };
  enum class Decimal : std::uint8_t { kAuto, kPoint, kComma };
  enum class Duplicates : std::uint8_t { kRefuse, kFirst, kLast };
  enum class BadPrices : std::uint8_t { kRefuse, kDrop, kFill };
  enum class Adjust : std::uint8_t { kAuto, kNone };

  DateOrder date_order = DateOrder::kAuto;  ///< For dates like 01/02/2024 and 240102.
  Decimal decimal = Decimal::kAuto;         ///< For numbers like 1,234.
  /// Which to keep of different bars at one time, in the order of the paths and their rows.
  Duplicates duplicates = Duplicates::kRefuse;
  /// What becomes of a bar with an empty, zero or negative price.
  BadPrices bad_prices = BadPrices::kRefuse;
  /// The zone of times without an offset, as "America/New_York" or "+05:30". Empty leaves them naive.
  std::string file_tz;
  /// Whether prices beside an adjusted close are scaled to it.
  Adjust adjust = Adjust::kAuto;
  /// Of a table with several symbols, or of files named after theirs, the one to read.
  std::string symbol;
  /// For any of time, date, close_time, open, high, low, close, adj_close, volume and symbol: its column's
  /// name, or its number from 1. An empty one leaves the column out.
  std::map<std::string, std::string> columns;
  /// Further columns to read, by name in any case, where a file has them and they hold numbers.
  /// `Strategy::columns` gives those that a strategy may mean.
  std::vector<std::string> extra_columns;
};

/// Reads CSV or JSON files (plain, compressed, or in a zip or tar archive) and joins them by time into one
/// series.
Prices read_prices(const std::vector<std::filesystem::path>& paths, const PriceOptions& options = {});

struct SymbolPrices {
  std::string symbol;
  Prices prices;
};

/// Reads a series for each symbol of a symbol column, or else for each file, named after it.
std::vector<SymbolPrices> read_symbols(const std::vector<std::filesystem::path>& paths,
                                       const PriceOptions& options = {});

}  // namespace headroom

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "headroom/io.hpp"
#include "io/prices/table/columns.hpp"
#include "io/text/timestamps.hpp"

namespace headroom::io {

struct PriceRequest {
  PriceOptions options;
  /// Whether to read a series for each symbol. Otherwise several symbols are an error.
  bool each = false;
};

/// Counts the rows that the reader dropped or changed, for a note.
struct Tally {
  std::size_t rows = 0;
  std::size_t first_line = 0;

  void add(std::size_t line) { first_line = rows++ == 0 ? line : first_line; }
};

/// The bars of one symbol in one file or frame, in the order of its rows.
struct PriceFile {
  PriceSource source;
  /// The symbol is empty where the table names none.
  std::string symbol;
  /// False for a symbol that was not asked for, whose rows were skipped.
  bool is_taken = true;
  /// Its place among the files as they were given.
  std::size_t rank = 0;

  std::vector<std::int64_t> nanoseconds;
  std::vector<TimeKind> time_kinds;
  /// Each row's UTC offset in seconds. Trailing zeros are left out.
  std::vector<std::int32_t> offsets;
  PriceClock clock;
  bool has_times = true;
  bool times_mark_ends = false;
  /// It may be empty while the columns are borrowed from a frame.
  std::vector<std::size_t> lines;

  /// A field that the file lacks is empty. A price that is still to be filled is NaN.
  std::array<std::vector<double>, kBarFields> fields;
  /// Columns that are borrowed from a frame, and not copied into the fields above.
  std::array<std::span<const double>, kBarFields> borrowed;
  /// The further columns that were asked for and found, in the order of the request.
  std::vector<NamedColumn> extras;
  bool order_is_assumed = false;
  bool has_adjusted_close = false;
  bool close_alone_is_adjusted = false;
  bool was_adjusted = false;

  Notes notes;
  /// Rows with a bad price, which the options let pass, and those of them with a negative one.
  Tally bad;
  Tally negative;
  /// Rows in which a price is zero only because the file has too few decimals.
  Tally rounded_to_zero;
  /// How many volumes were missing, and are 0.
  std::size_t empty_volumes = 0;

  [[nodiscard]] std::size_t line_of(std::size_t row) const { return lines.empty() ? row + 2 : lines[row]; }
  /// "2 rows, first at line 5".
  [[nodiscard]] std::string rows(const Tally& tally) const;
};

/// Reads each symbol of the file, or of each price file in an archive. A taken one has at least one bar.
std::vector<PriceFile> read_price_files(const std::filesystem::path& path, const PriceRequest& request);

/// Reads a frame likewise. It must outlive the result. The path is empty unless it came from a file.
std::vector<PriceFile> read_price_frame(const Frame& frame, const std::filesystem::path& path,
                                        const PriceRequest& request);

}  // namespace headroom::io

// Which column of a table holds what.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "io/prices/table/names.hpp"

namespace headroom::io {

struct PriceColumns {
  /// Only a frame in memory may lack it.
  Column time;
  /// Set where `time` holds the date alone.
  Column time_of_day;
  bool times_mark_ends = false;
  std::array<Column, kBarFields> fields;
  /// An adjusted close beside the close.
  Column adjusted;
  /// The close is itself adjusted, and the other prices may not be.
  bool close_alone_is_adjusted = false;
  Column symbol;
  /// The further columns that were asked for, and hold numbers.
  std::vector<std::size_t> extras;
  /// The symbol asked for is part of the columns' names.
  bool names_the_symbol = false;
  /// Whether only the order of the columns says which price is which.
  bool order_is_assumed = false;
  /// Columns in use paired with others of the same name. They must agree in every row.
  std::vector<std::pair<std::size_t, std::size_t>> twins;
  /// A row of text has at least `fewest_cells`, and nothing in those past `most_cells`.
  std::size_t fewest_cells = 0;
  std::size_t most_cells = 0;
  /// Empty where the file has none.
  std::vector<std::string> header;
};

struct PriceTable {
  PriceSource source;
  /// The cursor is on the first bar.
  PriceRows rows;
  PriceColumns columns;
  /// Notes on what was assumed.
  Notes notes;
};

/// Fills in the table's columns from the options, the names in its header, and its first rows.
void assign_columns(PriceTable& table, std::size_t header_line, const PriceOptions& options);

/// The frame must outlive the table.
PriceTable table_of_frame(const Frame& frame, const std::filesystem::path& path, const PriceOptions& options);

}  // namespace headroom::io

#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace headroom::io {

/// Walks the rows of decoded CSV text, skipping those with no content. A copy scans ahead on its own.
class CsvReader {
 public:
  CsvReader(std::string_view text, char separator) : text_(text), separator_(separator) {}

  /// Moves to the next row; false at the end.
  bool next();
  /// The row's cells, trimmed and without their outer quotes. A doubled quote inside stays doubled.
  [[nodiscard]] std::span<const std::string_view> cells() const { return cells_; }
  /// The line, from 1, on which the row starts.
  [[nodiscard]] std::size_t line() const { return line_; }
  [[nodiscard]] char separator() const { return separator_; }
  /// Whether the row opens a quote that the text never closes.
  [[nodiscard]] bool has_open_quote() const { return open_quote_; }

 private:
  void read_row();
  std::string_view read_cell();
  std::string_view read_quoted_cell();
  [[nodiscard]] std::size_t cell_end(std::size_t from) const;

  std::string_view text_;
  char separator_;
  std::size_t at_ = 0;
  std::size_t line_ = 0;
  std::size_t next_line_ = 1;
  bool open_quote_ = false;
  std::vector<std::string_view> cells_;
};

}  // namespace headroom::io

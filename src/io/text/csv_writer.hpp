#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <string_view>

#include "io/bytes/output_file.hpp"

namespace headroom::io {

class CsvWriter {
 public:
  explicit CsvWriter(const std::filesystem::path& path) : file_(path) {}

  /// Writes it at full precision, and NaN as an empty cell.
  void number(double value);
  /// Quoted where it must be, and behind an apostrophe where a spreadsheet would run it as a formula.
  void text(std::string_view value);
  void end_row();

  [[nodiscard]] bool is_empty() const { return is_empty_; }
  void commit() { file_.commit(); }

 private:
  OutputFile file_;
  fmt::memory_buffer row_;
  bool is_empty_ = true;
};

}  // namespace headroom::io

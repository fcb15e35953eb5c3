#include "io/text/csv_writer.hpp"

#include <fmt/compile.h>

#include <cmath>

namespace headroom::io {
namespace {

// East Asian spreadsheets take the full-width signs too.
bool starts_formula(std::string_view text) {
  for (const std::string_view sign : {"＝", "＋", "－", "＠"}) {
    if (text.starts_with(sign)) return true;
  }
  return text.find_first_of("=+-@ \t\r\n") == 0;
}

}  // namespace

void CsvWriter::number(double value) {
  if (!std::isnan(value)) fmt::format_to(fmt::appender(row_), FMT_COMPILE("{}"), value);
  row_.push_back(',');
}

void CsvWriter::text(std::string_view value) {
  const bool quoted = value.find_first_of(",;\"\n\r\t") != std::string_view::npos;
  if (quoted) row_.push_back('"');
  if (starts_formula(value)) row_.push_back('\'');
  for (const char c : value) {
    if (c == '"') row_.push_back('"');
    row_.push_back(c);
  }
  if (quoted) row_.push_back('"');
  row_.push_back(',');
}

void CsvWriter::end_row() {
  row_[row_.size() - 1] = '\n';
  file_.write({row_.data(), row_.size()});
  row_.clear();
  is_empty_ = false;
}

}  // namespace headroom::io

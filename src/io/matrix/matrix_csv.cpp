#include "io/matrix/matrix_csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "io/matrix/matrix_entries.hpp"
#include "io/text/csv.hpp"
#include "io/text/numbers.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

using Cells = std::span<const std::string_view>;

constexpr char kBlanks = ' ';

/// A spreadsheet's error, as #N/A or #DIV/0!, starts a row rather than a comment.
bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return line.starts_with('%');
  const std::string_view word = line.substr(0, line.find_first_of(",;|\t "));
  return word != "#N/A" && word != "#NV" && !word.ends_with('!') && !word.ends_with('?');
}

/// Goes by the last row, since titles may come before the first.
char find_separator(std::string_view text) {
  std::string_view last;
  bool commas = false;
  for (LineReader lines(text); const auto line = lines.next();) {
    last = is_comment(*line) ? last : *line;
    commas = commas || (line->find(',') < line->size() && line->find_first_of("0123456789+-.") == 0);
  }
  const auto has = [last](std::string_view part) { return last.find(part) != std::string_view::npos; };
  if (has(";")) return ';';
  if (has("|")) return '|';
  if (has("\t") && !has(",\t") && !has(" ")) return '\t';
  return has(",") || commas ? ',' : kBlanks;
}

/// Takes complex numbers as NumPy, MATLAB and spreadsheets write them: (1+2j), 1+2i, 2i.
bool is_complex(std::string_view cell) {
  if (cell.ends_with(')')) cell.remove_suffix(1);
  if (cell.size() < 2 || std::string_view("ijIJ").find(cell.back()) == std::string_view::npos) return false;
  cell.remove_suffix(1);
  return std::ranges::any_of(cell, is_digit) && cell.find_first_not_of("(0123456789.,+-eE ") == cell.npos;
}

struct Parts {
  std::string_view real;
  std::string_view imaginary = "0";  ///< Without its sign.
  bool negative = false;
};

Parts parts_of(std::string_view cell) {
  if (!is_complex(cell)) return {.real = cell};
  if (cell.starts_with('(') && cell.ends_with(')')) cell = trim(cell.substr(1, cell.size() - 2));
  cell.remove_suffix(1);
  // The imaginary part starts at the last sign that is not an exponent's.
  const auto among = [](char c, std::string_view choices) { return choices.find(c) != choices.npos; };
  std::size_t sign = cell.size() - 1;
  while (sign > 0 && (!among(cell[sign], "+-") || among(cell[sign - 1], "eE"))) --sign;
  std::string_view real = trim(cell.substr(0, sign));
  if (real.ends_with('+')) real.remove_suffix(1);  // Older NumPy writes 1+-2j.
  const std::string_view imaginary = trim(cell.substr(sign + (among(cell[sign], "+-") ? 1 : 0)));
  return {.real = real.empty() ? "0" : real,
          .imaginary = imaginary.empty() ? "1" : imaginary,
          .negative = cell[sign] == '-'};
}

/// A value that will be refused counts too, so that its row is never skipped as a header.
bool is_value(std::string_view cell) {
  return parse_formatted(cell, DecimalMark::kPoint) || parse_formatted(cell, DecimalMark::kComma) ||
         is_complex(cell) || why_not_real(cell) != kNotANumber;
}

/// pandas heads the columns 0, 1, 2, ...
bool counts_from_zero(Cells cells) {
  std::int64_t next = 0;
  return std::ranges::all_of(cells, [&](std::string_view cell) { return parse_integer(cell) == next++; });
}

/// Walks the rows of values, past comments, titles, a header and row labels. A copy scans on its own.
class ValueRows {
 public:
  explicit ValueRows(std::string_view text) : lines_(text), separator_(find_separator(text)) {}

  bool next() {
    while (const auto line = lines_.next()) {
      if (is_comment(*line)) continue;
      split(lines_.untrimmed());
      if (cells_.empty() || (!started_ && skips_as_heading())) continue;
      started_ = true;
      return true;
    }
    return false;
  }

  [[nodiscard]] Cells cells() const { return Cells(cells_).subspan(has_labels_ ? 1 : 0); }
  [[nodiscard]] bool has_heading() const { return has_heading_; }
  [[nodiscard]] std::size_t line() const { return lines_.line(); }

 private:
  void split(std::string_view line) {
    if (separator_ == kBlanks && !trim(line).starts_with('"')) {
      cells_ = words_of(line);
      return;
    }
    CsvReader row(separator_ == kBlanks ? trim(line) : line, separator_);
    row.next();
    cells_.assign(row.cells().begin(), row.cells().end());
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  }

  /// An empty corner above a column of row labels is how pandas and R write a table.
  bool skips_as_heading() {
    const bool corner = cells_.front().empty();
    const bool names = std::ranges::none_of(cells_, is_value);
    if (!names && !(corner && counts_from_zero(Cells(cells_).subspan(1)))) return false;
    has_heading_ = true;
    has_labels_ = corner;
    return true;
  }

  LineReader lines_;
  char separator_;
  bool started_ = false;
  bool has_heading_ = false;
  bool has_labels_ = false;
  std::vector<std::string_view> cells_;
};

struct Shape {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

Shape find_shape(ValueRows rows, const std::filesystem::path& path) {
  Shape shape;
  for (; rows.next(); ++shape.rows) {
    const std::int64_t count = std::ssize(rows.cells());
    if (shape.rows > 0 && count != shape.columns) {
      refuse(path, rows.line(),
             fmt::format("expected {} values, as in the first row, found {}", shape.columns, count));
    }
    shape.columns = count;
  }
  if (shape.columns == 0) {
    refuse(path, "found no matrix: expected Matrix Market, Harwell-Boeing, .npy or rows of numbers");
  }
  return shape;
}

/// Without an index, pandas heads unnamed columns with whole numbers. A square matrix has no row to spare.
void refuse_doubtful_header(ValueRows rows, const Shape& shape, const std::filesystem::path& path) {
  if (shape.columns < 2 || shape.rows < 4 || shape.rows == shape.columns) return;
  if (!rows.next() || rows.has_heading() || !counts_from_zero(rows.cells())) return;
  const std::size_t line = rows.line();
  if (rows.next() &&
      std::ranges::any_of(rows.cells(), [](std::string_view cell) { return cell.find('.') != cell.npos; }))
    refuse(path, line,
           "this may be pandas' header: save with header=False, or if it is data write its 0 as 0.0");
}

/// The first value that can be read in only one way decides the decimal mark.
DecimalMark find_mark(ValueRows rows, const std::filesystem::path& path) {
  std::string_view doubtful;
  std::size_t doubtful_line = 0;
  while (rows.next()) {
    for (const std::string_view cell : rows.cells()) {
      const Parts parts = parts_of(cell);
      for (const std::string_view number : {parts.real, parts.imaginary}) {
        if (const auto mark = proven_mark(number)) return *mark;
        if (!doubtful.empty() || !has_doubtful_comma(number)) continue;
        doubtful = number;
        doubtful_line = rows.line();
      }
    }
  }
  if (doubtful.empty()) return DecimalMark::kPoint;
  refuse(path, doubtful_line, fmt::format("{}; write numbers as 1234.5", doubtful_comma_cause(doubtful)));
}

bool has_complex_value(ValueRows rows) {
  while (rows.next()) {
    if (std::ranges::any_of(rows.cells(), is_complex)) return true;
  }
  return false;
}

std::optional<std::complex<double>> parse_entry(std::string_view cell, DecimalMark mark) {
  // A blank may part two values here, so it is never taken to part thousands.
  const auto number = [mark](std::string_view text) {
    return text.find(' ') == text.npos ? parse_formatted(text, mark) : std::nullopt;
  };
  const Parts parts = parts_of(cell);
  const auto real = number(parts.real);
  const auto imaginary = parts.imaginary == "0" ? 0 : number(parts.imaginary);
  if (!real || !imaginary) return std::nullopt;
  return std::complex(*real, parts.negative ? -*imaginary : *imaginary);
}

std::string why_not_entry(std::string_view cell, std::int64_t column) {
  if (cell.empty()) return fmt::format("column {} is empty", column + 1);
  const bool spaced = cell.find(' ') != std::string_view::npos;
  return fmt::format("the value {} in column {} {}", excerpt(cell), column + 1,
                     spaced ? kNotANumber : why_not_formatted(cell));
}

}  // namespace

AnyMatrix parse_matrix_csv(std::string_view text, const std::filesystem::path& path) {
  ValueRows rows(text);
  const Shape shape = find_shape(rows, path);
  refuse_doubtful_header(rows, shape, path);
  const DecimalMark mark = find_mark(rows, path);
  const bool complex = text.find_first_of("ijIJ") != text.npos && has_complex_value(rows);
  MatrixEntries matrix(shape.rows, shape.columns, Symmetry::kGeneral, complex);
  for (std::int64_t row = 0; rows.next(); ++row) {
    for (std::int64_t column = 0; column < shape.columns; ++column) {
      const std::string_view cell = rows.cells()[column];
      const auto value = parse_entry(cell, mark);
      if (!value) refuse(path, rows.line(), why_not_entry(cell, column));
      if (const auto cause = matrix.set(row, column, *value)) refuse(path, rows.line(), *cause);
    }
  }
  return std::move(matrix).take();
}

void write_matrix_csv(OutputFile& file, const AnyView& matrix) {
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (std::int64_t column = 0; column < matrix.columns; ++column) {
      const auto value = matrix.at(row, column);
      const char end = column + 1 < matrix.columns ? ',' : '\n';
      file.write(matrix.type.is_complex ? fmt::format("{}{:+}j{}", value.real(), value.imag(), end)
                                        : fmt::format("{}{}", value.real(), end));
    }
  }
}

}  // namespace headroom::io

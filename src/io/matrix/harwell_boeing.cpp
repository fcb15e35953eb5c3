#include "io/matrix/harwell_boeing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "io/matrix/fortran_format.hpp"
#include "io/matrix/matrix_entries.hpp"
#include "io/matrix/matrix_file.hpp"
#include "io/text/numbers.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

constexpr std::size_t kLongestHeaderLine = 200;

/// A type line such as "RUA 130 130 1282" gives field, symmetry, assembled or elemental, and sizes.
bool is_type_line(std::string_view line) {
  const std::vector<std::string_view> words = words_of(line.substr(0, kLongestHeaderLine));
  if (words.size() < 4 || words[0].size() != 3 || !parse_integer(words[1])) return false;
  const std::string type = lowercase(words[0]);
  const auto among = [](char c, std::string_view choices) { return choices.find(c) != choices.npos; };
  return among(type[0], "ricpq") && among(type[1], "urshz") && among(type[2], "ae");
}

struct Opening {
  std::string_view line_counts;
  std::string_view type;
};

/// Moves past the type line, which is the third, or the second where the title is blank.
std::optional<Opening> find_opening(LineReader& lines) {
  std::string_view above = lines.next().value_or("");
  for (int tries = 0; tries < 2; ++tries) {
    const std::string_view line = lines.next().value_or("");
    if (is_type_line(line)) return Opening{.line_counts = above, .type = line};
    above = line;
  }
  return std::nullopt;
}

/// The outermost bracketed groups of a line.
std::vector<std::string_view> bracketed(std::string_view line) {
  std::vector<std::string_view> groups;
  int depth = 0;
  for (std::size_t at = 0, start = 0; at < line.size(); ++at) {
    if (line[at] == '(' && depth++ == 0) start = at;
    if (line[at] == ')' && --depth == 0) groups.push_back(line.substr(start, at + 1 - start));
  }
  return groups;
}

class HarwellBoeingParser {
 public:
  HarwellBoeingParser(std::string_view text, const std::filesystem::path& path)
      : lines_(text), bytes_(text.size()), path_(path) {}

  AnyMatrix parse(EntrySink* sink) && {
    read_header();
    read_column_starts();
    read_fields(formats_[1], entries_, "row indices",
                [&](std::string_view field, const FortranField& /*form*/) {
                  entry_rows_.push_back(static_cast<std::int32_t>(integer(field, "row", 1, rows_) - 1));
                });
    if (sink != nullptr) sink->start(rows_, columns_, complex_);
    matrix_ = sink != nullptr ? MatrixEntries(*sink, symmetry_)
                              : MatrixEntries(rows_, columns_, symmetry_, complex_);
    if (pattern_) {
      while (added_ < entries_) add(1);
    } else if (complex_) {
      read_complex_values();
    } else {
      read_fields(formats_[2], entries_, "values",
                  [&](std::string_view field, const FortranField& form) { add(real(field, form)); });
    }
    if (const auto line = lines_.next(); line && !has_right_hand_sides_) {
      fail(fmt::format("found {} after the {} entries that the header announces", excerpt(*line), entries_));
    }
    return std::move(matrix_).take();
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const { refuse(path_, lines_.line(), cause); }

  std::string_view next_line(std::string_view part) {
    const std::optional<std::string_view> line = lines_.next();
    if (!line) fail(fmt::format("the file is truncated: it ends inside the {}", part));
    return *line;
  }

  [[nodiscard]] std::int64_t integer(std::string_view word, std::string_view name, std::int64_t least,
                                     std::int64_t most) const {
    return require_integer(word, name, least, most, path_, lines_.line());
  }

  void read_header() {
    const Opening opening = find_opening(lines_).value();
    const std::vector<std::string_view> counts = words_of(opening.line_counts);
    has_right_hand_sides_ = counts.size() >= 5 && parse_integer(counts[4]).value_or(0) > 0;
    const std::vector<std::string_view> words = words_of(opening.type);
    read_type(lowercase(words[0]));
    read_size(words);
    read_formats(next_line("header"));
    if (has_right_hand_sides_) next_line("header");
  }

  void read_type(std::string_view type) {
    if (type[0] == 'q') fail("the type says that the values are in another file");
    if (type[2] == 'e')
      fail("the matrix is a list of finite elements; only assembled matrices are supported");
    pattern_ = type[0] == 'p';
    complex_ = type[0] == 'c';
    if (type[1] == 's') symmetry_ = Symmetry::kSymmetric;
    if (type[1] == 'h') symmetry_ = Symmetry::kHermitian;
    if (type[1] == 'z') symmetry_ = Symmetry::kSkew;
  }

  void read_size(const std::vector<std::string_view>& words) {
    rows_ = integer(words[1], "row count", 1, kLongestSide);
    columns_ = integer(words[2], "column count", 1, kLongestSide);
    entries_ = integer(words[3], "entry count", 0, kLongestSide * kLongestSide);
    if (symmetry_ != Symmetry::kGeneral && rows_ != columns_) {
      fail(fmt::format("a symmetric matrix must be square, but this one is {} x {}", rows_, columns_));
    }
    if (std::cmp_greater(columns_ + entries_, bytes_)) {
      fail(fmt::format("the file is truncated: {} bytes cannot hold the {} columns and {} entries announced",
                       bytes_, columns_, entries_));
    }
  }

  void read_formats(std::string_view line) {
    const std::vector<std::string_view> groups = bracketed(line);
    const std::size_t needed = pattern_ ? 2 : 3;
    if (groups.size() < needed) {
      fail(fmt::format("expected {} Fortran formats like (16I5), found {}", needed, excerpt(line)));
    }
    for (std::size_t i = 0; i < needed; ++i) {
      const std::optional<FortranFormat> format = FortranFormat::parse(groups[i]);
      if (!format)
        fail(fmt::format("the format {} is no row of numbers, as (16I5) or (2(E12.4,1X))",
                         excerpt(groups[i])));
      formats_.push_back(*format);
    }
  }

  void read_fields(const FortranFormat& format, std::size_t count, std::string_view part, const auto& use) {
    for (std::span layout = format.first_line; count > 0; layout = format.later_lines) {
      const std::string_view line = next_line(part);
      const std::size_t expected = std::min(count, layout.size());
      const std::vector<std::string_view> fields = split_fields(line, layout.first(expected));
      if (fields.empty()) {
        fail(fmt::format("expected {} {}, found {}{}", expected, part, excerpt(line),
                         lines_.lines_left() == 0 ? "; the file may be truncated" : ""));
      }
      for (std::size_t i = 0; i < expected; ++i) use(fields[i], layout[i]);
      count -= expected;
    }
  }

  void read_column_starts() {
    read_fields(
        formats_[0], columns_ + 1, "column pointers",
        [&](std::string_view field, const FortranField& /*form*/) {
          const std::int64_t least = starts_.empty() ? 1 : starts_.back() + 1;
          starts_.push_back(integer(field, "column pointer", least, starts_.empty() ? 1 : entries_ + 1) - 1);
        });
    if (starts_.back() != entries_) {
      fail(fmt::format("the column pointers count {} entries, but the header {}", starts_.back(), entries_));
    }
  }

  [[nodiscard]] double real(std::string_view field, const FortranField& form) const {
    const std::string number = form.plain_number(field);
    const std::optional<double> value = parse_real(number);
    if (!value) fail(fmt::format("the value {} {}", excerpt(field), why_not_real(number)));
    if (*value != 0 && form.decimals > 0 && number.find('.') == std::string::npos) {
      fail(
          fmt::format("the value {} is ambiguous: Fortran would take its last {} digits as decimals; "
                      "write it with a point",
                      excerpt(field), form.decimals));
    }
    return *value;
  }

  /// The two parts of a value may lie on different lines.
  void read_complex_values() {
    std::array<double, 2> parts{};
    std::size_t count = 0;
    read_fields(formats_[2], 2 * entries_, "values", [&](std::string_view field, const FortranField& form) {
      parts.at(count++ % 2) = real(field, form);
      if (count % 2 == 0) add({parts[0], parts[1]});
    });
  }

  void add(std::complex<double> value) {
    while (starts_[column_ + 1] <= added_) ++column_;
    if (const auto cause = matrix_.add(entry_rows_[added_++], column_, value)) fail(*cause);
  }

  LineReader lines_;
  std::size_t bytes_;
  const std::filesystem::path& path_;
  bool pattern_ = false;
  bool complex_ = false;
  bool has_right_hand_sides_ = false;
  Symmetry symmetry_ = Symmetry::kGeneral;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t entries_ = 0;
  /// The formats of the column pointers, the row indices and the values.
  std::vector<FortranFormat> formats_;
  std::vector<std::int64_t> starts_;
  std::vector<std::int32_t> entry_rows_;
  std::int64_t added_ = 0;
  std::int64_t column_ = 0;
  MatrixEntries matrix_;
};

}  // namespace

bool is_harwell_boeing(std::string_view text) {
  LineReader lines(text);
  return find_opening(lines).has_value();
}

AnyMatrix parse_harwell_boeing(std::string_view text, const std::filesystem::path& path,
                               EntrySink* coordinates) {
  return HarwellBoeingParser(text, path).parse(coordinates);
}

}  // namespace headroom::io

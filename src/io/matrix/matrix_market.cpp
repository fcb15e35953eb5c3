#include "io/matrix/matrix_market.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "io/matrix/matrix_entries.hpp"
#include "io/matrix/matrix_file.hpp"
#include "io/text/numbers.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

constexpr std::size_t kSniffedBytes = 4096;

class MatrixMarketParser {
 public:
  MatrixMarketParser(std::string_view text, const std::filesystem::path& path) : lines_(text), path_(path) {}
  MatrixMarketParser(NextPiece next_piece, const std::filesystem::path& path, EntrySink& sink)
      : lines_(""), path_(path), next_piece_(std::move(next_piece)), sink_(&sink) {}

  AnyMatrix parse(EntrySink* coordinates = nullptr) && {
    read_banner();
    read_size();
    if (coordinate_ && coordinates != nullptr) sink_ = coordinates;
    if (sink_ != nullptr) sink_->start(rows_, columns_, complex_);
    matrix_ = sink_ != nullptr ? MatrixEntries(*sink_, symmetry_)
                               : MatrixEntries(rows_, columns_, symmetry_, complex_);
    if (coordinate_) {
      read_coordinates();
    } else {
      read_array();
    }
    if (next_line()) refuse_surplus();
    return std::move(matrix_).take();
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const { refuse(path_, line(), cause); }

  [[nodiscard]] std::size_t line() const { return earlier_lines_ + lines_.line(); }

  std::optional<std::string_view> next_any_line() {
    for (;;) {
      if (const auto text = lines_.next(); text || !next_piece_) return text;
      const std::string_view piece = next_piece_();
      if (piece.empty()) return std::nullopt;
      earlier_lines_ = line();
      lines_ = LineReader(piece);
    }
  }

  bool next_line() {
    while (const auto line = next_any_line()) {
      if (!line->starts_with('%')) {
        line_ = *line;
        return true;
      }
    }
    return false;
  }

  template <std::size_t kMost>
  std::array<std::string_view, kMost> split(std::size_t count, std::string_view expected) const {
    std::array<std::string_view, kMost> words{};
    std::string_view rest = line_;
    std::generate_n(words.begin(), count, [&] { return take_word(rest); });
    if (words[count - 1].empty() || !rest.empty()) {
      fail(fmt::format("expected {}, found {}", expected, excerpt(line_)));
    }
    return words;
  }

  std::string choose(std::string_view word, std::initializer_list<std::string_view> choices) const {
    std::string lower = lowercase(word);
    if (std::ranges::find(choices, lower) == choices.end()) {
      fail(fmt::format("the banner has {} in place of {}", excerpt(word),
                       fmt::join(choices.begin(), choices.end(), " or ")));
    }
    return lower;
  }

  void read_banner() {
    line_ = next_any_line().value_or("");
    if (const std::string start = lowercase(line_.substr(0, 14));
        start != "%%matrixmarket" && !start.starts_with("%matrixmarket")) {
      fail(fmt::format("not a Matrix Market file: expected %%MatrixMarket, found {}", excerpt(line_)));
    }
    const auto words = split<5>(5, "a banner like '%%MatrixMarket matrix coordinate real general'");
    choose(words[1], {"matrix"});
    coordinate_ = choose(words[2], {"coordinate", "array"}) == "coordinate";
    const std::string field =
        choose(words[3], {"real", "double", "complex", "integer", "unsigned-integer", "pattern"});
    pattern_ = field == "pattern";
    complex_ = field == "complex";
    if (pattern_ && !coordinate_) fail("a pattern matrix needs the coordinate layout");
    const std::string name = choose(words[4], {"general", "symmetric", "skew-symmetric", "hermitian"});
    if (name == "symmetric") symmetry_ = Symmetry::kSymmetric;
    if (name == "skew-symmetric") symmetry_ = Symmetry::kSkew;
    if (name == "hermitian") symmetry_ = Symmetry::kHermitian;
  }

  [[nodiscard]] std::int64_t integer(std::string_view word, std::string_view name, std::int64_t least,
                                     std::int64_t most) const {
    return require_integer(word, name, least, most, path_, line());
  }

  /// The first row that an array stores of a column.
  [[nodiscard]] std::int64_t first_row(std::int64_t column) const {
    return symmetry_ == Symmetry::kGeneral ? 0 : column + (symmetry_ == Symmetry::kSkew ? 1 : 0);
  }

  [[nodiscard]] std::int64_t array_entries() const {
    const std::int64_t longest = rows_ - first_row(0);
    return symmetry_ == Symmetry::kGeneral ? rows_ * columns_ : longest * (longest + 1) / 2;
  }

  void read_size() {
    if (!next_line()) fail("the file is truncated: it ends before the size line");
    const auto words = coordinate_ ? split<3>(3, "'rows columns entries'") : split<3>(2, "'rows columns'");
    rows_ = integer(words[0], "row count", 1, kLongestSide);
    columns_ = integer(words[1], "column count", 1, kLongestSide);
    if (symmetry_ != Symmetry::kGeneral && rows_ != columns_) {
      fail(fmt::format("a symmetric matrix must be square, but this one is {} x {}", rows_, columns_));
    }
    entries_ =
        coordinate_ ? integer(words[2], "entry count", 0, kLongestSide * kLongestSide) : array_entries();
    if (const std::size_t left = lines_.lines_left(); !next_piece_ && std::cmp_less(left, entries_)) {
      fail(fmt::format("the file is truncated: the header announces {} entries, but {} lines follow",
                       entries_, left));
    }
  }

  void next_entry() {
    if (!next_line()) {
      fail(fmt::format("the file is truncated: it ends after {} of {} entries", entries_read_, entries_));
    }
    ++entries_read_;
  }

  [[nodiscard]] double real(std::string_view word) const {
    const std::optional<double> value = parse_real(word);
    if (!value) fail(fmt::format("the value {} {}", excerpt(word), why_not_real(word)));
    return *value;
  }

  [[nodiscard]] std::complex<double> value_of(std::string_view first, std::string_view second) const {
    return {pattern_ ? 1 : real(first), complex_ ? real(second) : 0};
  }

  [[nodiscard]] std::array<std::string_view, 4> split_coordinates() const {
    if (complex_) return split<4>(4, "'row column real imaginary'");
    return pattern_ ? split<4>(2, "'row column'") : split<4>(3, "'row column value'");
  }

  void read_array() {
    for (std::int64_t column = 0; column < columns_; ++column) {
      for (std::int64_t row = first_row(column); row < rows_; ++row) {
        next_entry();
        const auto words = complex_ ? split<2>(2, "'real imaginary'") : split<2>(1, "one value a line");
        if (const auto cause = matrix_.set(row, column, value_of(words[0], words[1]))) fail(*cause);
      }
    }
  }

  void read_coordinates() {
    while (entries_read_ < entries_) {
      next_entry();
      const auto words = split_coordinates();
      const std::int64_t row = integer(words[0], "row", 1, rows_) - 1;
      const std::int64_t column = integer(words[1], "column", 1, columns_) - 1;
      if (const auto cause = matrix_.add(row, column, value_of(words[2], words[3]))) fail(*cause);
    }
  }

  [[noreturn]] void refuse_surplus() {
    const std::size_t first = line();
    std::string cause =
        fmt::format("found {} after the {} entries that the header announces", excerpt(line_), entries_);
    if (!coordinate_ && symmetry_ == Symmetry::kSkew) {
      std::int64_t surplus = 1;
      while (surplus <= rows_ && next_line()) ++surplus;
      if (surplus == rows_) {
        cause =
            "the file stores the diagonal, which a skew-symmetric array leaves out; delete the zero that "
            "starts each column, or write the whole matrix and declare it general";
      }
    }
    refuse(path_, first, cause);
  }

  LineReader lines_;
  const std::filesystem::path& path_;
  NextPiece next_piece_;
  EntrySink* sink_ = nullptr;
  std::size_t earlier_lines_ = 0;
  std::string_view line_;
  bool coordinate_ = false;
  bool pattern_ = false;
  bool complex_ = false;
  Symmetry symmetry_ = Symmetry::kGeneral;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t entries_ = 0;
  std::int64_t entries_read_ = 0;
  MatrixEntries matrix_;
};

}  // namespace

bool is_matrix_market(std::string_view text) {
  return lowercase(text.substr(0, kSniffedBytes)).find("%matrixmarket") != std::string::npos;
}

AnyMatrix parse_matrix_market(std::string_view text, const std::filesystem::path& path,
                              EntrySink* coordinates) {
  return MatrixMarketParser(text, path).parse(coordinates);
}

void stream_matrix_market(const NextPiece& next_piece, const std::filesystem::path& path, EntrySink& sink) {
  MatrixMarketParser(next_piece, path, sink).parse();
}

void write_matrix_market(OutputFile& file, const AnyView& matrix) {
  const bool complex = matrix.type.is_complex;
  file.write(fmt::format("%%MatrixMarket matrix array {} general\n{} {}\n", complex ? "complex" : "real",
                         matrix.rows, matrix.columns));
  for (std::int64_t column = 0; column < matrix.columns; ++column) {
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      const auto value = matrix.at(row, column);
      file.write(complex ? fmt::format("{} {}\n", value.real(), value.imag())
                         : fmt::format("{}\n", value.real()));
    }
  }
}

}  // namespace headroom::io

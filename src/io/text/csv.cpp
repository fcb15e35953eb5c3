#include "io/text/csv.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "io/text/text.hpp"

namespace headroom::io {
namespace {

static_assert(std::endian::native == std::endian::little);

/// The lowest set bit lies in the first byte of `word` that equals `wanted`; zero where none does.
std::uint64_t first_match(std::uint64_t word, char wanted) {
  constexpr std::uint64_t kEveryByte = 0x0101'0101'0101'0101;
  const std::uint64_t differences = word ^ (kEveryByte * static_cast<unsigned char>(wanted));
  return (differences - kEveryByte) & ~differences & (kEveryByte * 0x80);
}

}  // namespace

// Looks at eight bytes at a time: a loop over single bytes mispredicts at the end of every cell.
inline std::size_t CsvReader::cell_end(std::size_t from) const {
  for (std::uint64_t word = 0; from + sizeof word <= text_.size(); from += sizeof word) {
    std::memcpy(&word, text_.data() + from, sizeof word);
    const std::uint64_t found = first_match(word, separator_) | first_match(word, '\n');
    if (found != 0) return from + (std::countr_zero(found) / 8);
  }
  while (from < text_.size() && text_[from] != separator_ && text_[from] != '\n') ++from;
  return from;
}

inline std::string_view CsvReader::read_cell() {
  const std::size_t end = cell_end(at_);
  const std::string_view cell = trim({text_.data() + at_, end - at_});
  if (cell.starts_with('"')) {
    at_ = static_cast<std::size_t>(cell.data() - text_.data());
    return read_quoted_cell();
  }
  at_ = end;
  return cell;
}

std::string_view CsvReader::read_quoted_cell() {
  const std::size_t open = at_;
  std::size_t close = text_.find('"', open + 1);
  while (close != std::string_view::npos && text_.substr(close).starts_with("\"\"")) {
    close = text_.find('"', close + 2);
  }
  if (close == std::string_view::npos) {
    open_quote_ = true;
    at_ = text_.size();
    return text_.substr(open);
  }
  const std::string_view inside = text_.substr(open + 1, close - open - 1);
  next_line_ += static_cast<std::size_t>(std::ranges::count(inside, '\n'));
  at_ = cell_end(close);
  // Text after the closing quote keeps the quotes in, so that "1"2 is never taken for 1.
  const bool clean = trim(text_.substr(close + 1, at_ - close - 1)).empty();
  return clean ? trim(inside) : text_.substr(open, at_ - open);
}

void CsvReader::read_row() {
  line_ = next_line_++;
  cells_.clear();
  for (bool more = true; more; ++at_) {
    const std::string_view cell = read_cell();
    cells_.emplace_back(cell.data(), cell.size());
    more = at_ < text_.size() && text_[at_] == separator_;
  }
}

bool CsvReader::next() {
  while (at_ < text_.size()) {
    read_row();
    if (!std::ranges::all_of(cells_, &std::string_view::empty)) return true;
  }
  return false;
}

}  // namespace headroom::io

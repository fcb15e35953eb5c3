#include "io/matrix/fortran_format.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "io/text/text.hpp"

namespace headroom::io {
namespace {

constexpr int kLargestCount = 10'000;

/// Moves past a leading number, unless it is absurdly large.
std::optional<int> take_count(std::string_view& text) {
  int count = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || count > kLargestCount || count < -kLargestCount) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(stop - text.data()));
  return count;
}

bool take_one_of(std::string_view& text, std::string_view characters) {
  const bool found = !text.empty() && characters.find(text.front()) != std::string_view::npos;
  text.remove_prefix(found ? 1 : 0);
  return found;
}

bool take_keyword(std::string_view& text, std::string_view word) {
  const bool found = text.starts_with(word);
  text.remove_prefix(found ? word.size() : 0);
  return found;
}

/// Goes through a format as Fortran does for one line.
class LineLayout {
 public:
  explicit LineLayout(int scale) : scale_(scale) {}

  /// Moves past the items of a list and its closing bracket.
  bool take_list(std::string_view& text, int depth = 0) {
    while (!take_one_of(text, ")")) {
      const std::string_view item = text;
      const std::optional<int> count = take_count(text);
      if (depth == 0 && text.starts_with('(')) last_group_ = item;
      if (++steps_ > kMostSteps || !take_item(text, count, depth)) return false;
    }
    return true;
  }

  [[nodiscard]] const std::vector<FortranField>& fields() const { return fields_; }
  [[nodiscard]] int scale() const { return scale_; }
  /// The text from the last outer group on, if there is one.
  [[nodiscard]] std::optional<std::string_view> last_group() const { return last_group_; }

 private:
  static constexpr int kDeepest = 16;
  static constexpr int kMostSteps = 10 * kLargestCount;

  bool take_item(std::string_view& text, std::optional<int> count, int depth) {
    if (take_one_of(text, "p")) {
      scale_ = count.value_or(1);
      return true;
    }
    const int times = count.value_or(1);
    if (times < 1) return false;
    if (take_one_of(text, "(")) return take_group(text, times, depth + 1);
    if (take_one_of(text, "iedfg")) return take_fields(text, times);
    if (take_one_of(text, "x")) return skip(times);
    if (count) return false;
    if (take_keyword(text, "tr")) return skip(take_count(text).value_or(-1));
    if (take_keyword(text, "t")) return skip(take_count(text).value_or(0) - 1 - column_);
    // These mean nothing to a reader.
    return take_keyword(text, "bn") || take_keyword(text, "sp") || take_one_of(text, "s,:");
  }

  bool take_group(std::string_view& text, int times, int depth) {
    for (const std::string_view start = text; times > 0; --times) {
      text = start;
      if (depth > kDeepest || ++steps_ > kMostSteps || !take_list(text, depth)) return false;
    }
    return true;
  }

  bool take_fields(std::string_view& text, int times) {
    take_one_of(text, "sn");
    const int width = take_count(text).value_or(0);
    const int decimals = take_one_of(text, ".") ? take_count(text).value_or(-1) : 0;
    if (take_one_of(text, "e") && !take_count(text)) return false;
    if (width < 1 || decimals < 0 || std::ssize(fields_) + times > kLargestCount) return false;
    for (; times > 0; --times) {
      column_ += width;
      fields_.push_back({static_cast<std::size_t>(column_), static_cast<std::size_t>(decimals), scale_});
    }
    return true;
  }

  bool skip(std::int64_t columns) {
    column_ += columns;
    return columns >= 0;
  }

  int scale_;
  int steps_ = 0;
  std::int64_t column_ = 0;
  std::vector<FortranField> fields_;
  std::optional<std::string_view> last_group_;
};

}  // namespace

std::optional<FortranFormat> FortranFormat::parse(std::string_view text) {
  std::string lower = lowercase(text);
  std::erase_if(lower, is_blank);
  std::string_view rest = lower;
  if (!take_one_of(rest, "(")) return std::nullopt;
  const std::string_view whole = rest;
  LineLayout first(0);
  if (!first.take_list(rest) || !rest.empty()) return std::nullopt;
  LineLayout later(first.scale());
  rest = first.last_group().value_or(whole);
  if (!later.take_list(rest) || later.fields().empty()) return std::nullopt;
  return FortranFormat{.first_line = first.fields(), .later_lines = later.fields()};
}

std::vector<std::string_view> split_fields(std::string_view line, std::span<const FortranField> fields) {
  // Blanks come first, because some writers announce one width and use another.
  std::vector<std::string_view> found = words_of(line);
  if (found.size() == fields.size()) return found;
  const std::size_t width = fields.back().end;
  if (line.size() > width || line.size() <= width - fields.front().end) return {};
  // Fields are flush right, so counting from the end makes the indent irrelevant. Skipped columns go with the
  // next field, so that a sign or a digit in them is never dropped.
  const std::size_t indent = width - line.size();
  found.clear();
  for (std::size_t start = 0; const FortranField& field : fields) {
    found.push_back(trim(line.substr(start, field.end - indent - start)));
    start = field.end - indent;
  }
  return found;
}

std::string FortranField::plain_number(std::string_view text) const {
  std::string number = lowercase(text);
  std::ranges::replace(number, 'd', 'e');
  if (const std::size_t letter = number.find('e'); letter != std::string::npos) {
    if (number[letter + 1] == ' ') number[letter + 1] = '+';
  } else if (const std::size_t sign = number.find_first_of("+-", 1); sign != std::string::npos) {
    number.insert(sign, 1, 'e');
  } else if (scale != 0) {
    number += 'e' + std::to_string(-scale);
  }
  return number;
}

}  // namespace headroom::io

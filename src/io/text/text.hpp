#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/error.hpp"

namespace headroom::io {

/// The byte-order mark of UTF-16 that the bytes start with, or nothing.
std::string_view utf16_mark_of(std::string_view bytes);

/// The bytes of a text file as UTF-8 with '\n' line ends and no byte-order mark. They are copied only
/// where they must change, so they have to outlive this.
class DecodedText {
 public:
  /// Throws InputError where the bytes are blank or plainly not text.
  DecodedText(std::string_view bytes, const std::filesystem::path& path);
  DecodedText(const DecodedText&) = delete;
  DecodedText& operator=(const DecodedText&) = delete;

  [[nodiscard]] std::string_view text() const { return text_; }

 private:
  std::string copy_;
  std::string_view text_;
};

/// Throws InputError as "PATH: CAUSE" or "PATH, line N: CAUSE".
[[noreturn]] void refuse(const std::filesystem::path& path, std::string_view cause);
[[noreturn]] void refuse(const std::filesystem::path& path, std::size_t line, std::string_view cause);

/// Replaces each control character with '?'.
std::string printable(std::string_view text);

/// The user's text for a message: in quotes, cut short, and with no control characters.
std::string excerpt(std::string_view text);

std::string lowercase(std::string_view text);

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }

constexpr std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Moves past the first word of trimmed text, and the blanks after it.
std::string_view take_word(std::string_view& text);

std::vector<std::string_view> words_of(std::string_view text);

/// Walks the lines of decoded text that are not blank, trimmed.
class LineReader {
 public:
  explicit LineReader(std::string_view text) : rest_(text) {}

  std::optional<std::string_view> next();
  /// The number, from 1, of the line last returned.
  [[nodiscard]] std::size_t line() const { return line_; }
  /// That line with its indent.
  [[nodiscard]] std::string_view untrimmed() const { return untrimmed_; }
  /// How many more lines next() returns.
  [[nodiscard]] std::size_t lines_left() const;

 private:
  std::string_view rest_;
  std::string_view untrimmed_;
  std::size_t line_ = 0;
};

}  // namespace headroom::io

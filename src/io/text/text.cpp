#include "io/text/text.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <system_error>

#include "io/bytes/compression.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::io {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kByteOrderMark = "\uFEFF";
constexpr std::size_t kSniffedBytes = 4096;
constexpr std::size_t kExcerptBytes = 40;

struct Signature {
  std::string_view magic;
  std::string_view cause;
};

constexpr std::array kBinaryFormats{
    Signature{"PK\x03\x04", "this is an archive inside an archive; unpack the outer one"},
    Signature{"PAR1", "this is a Parquet file, which is not supported"},
    Signature{"ARROW1", "this is a Feather file, which is not supported"},
    Signature{"\xD0\xCF\x11\xE0", "this is an Excel workbook; export its data as text"},
    Signature{"MATLAB 5.0 MAT-file",
              "this is a MATLAB file; export its matrix with save('A.txt', 'A', '-ascii', '-double'), or in "
              "Python with scipy.io.mmwrite('A.mtx', scipy.io.loadmat('A.mat')['A'])"},
    Signature{"MATLAB 7.3 MAT-file",
              "this is a MATLAB 7.3 file; export its matrix with save('A.txt', 'A', '-ascii', '-double'), or "
              "save it with '-v7' for Python's scipy.io.loadmat and scipy.io.mmwrite"},
    Signature{"\xFF\xFE\0\0"sv, "the text is UTF-32; save it as UTF-8"},
    Signature{"\0\0\xFE\xFF"sv, "the text is UTF-32; save it as UTF-8"},
};

/// iconv takes the order of the bytes from their mark.
std::string from_utf16(std::string_view bytes, const std::filesystem::path& path) {
  const std::size_t most = bytes.size() / 2 * 3;
  require_host_memory(static_cast<double>(most), path.string());
  std::string text(most, '\0');
  iconv_t opened = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(opened) == -1)
    throw MachineError("iconv cannot convert UTF-16: " + std::generic_category().message(errno));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data();
  std::size_t left = bytes.size();
  std::size_t room = text.size();
  iconv(converter.get(), &from, &left, &to, &room);
  if (left > 0) {
    refuse(path, errno == EINVAL ? "the file is truncated: its UTF-16 text ends inside a character"
                                 : "the file is damaged: its UTF-16 text holds half of a character");
  }
  text.resize(text.size() - room);
  return text;
}

std::string with_unix_line_ends(std::string_view text) {
  std::string unified;
  unified.reserve(text.size());
  for (std::size_t end = text.find('\r'); end != std::string_view::npos; end = text.find('\r')) {
    unified += text.substr(0, end);
    // Writing CR LF in text mode on Windows leaves CR CR LF.
    text.remove_prefix(std::min(text.find_first_not_of('\r', end), text.size()));
    if (!text.starts_with('\n')) unified += '\n';
  }
  unified += text;
  return unified;
}

}  // namespace

std::string_view utf16_mark_of(std::string_view bytes) {
  for (const std::string_view mark : {"\xFF\xFE", "\xFE\xFF"})
    if (bytes.starts_with(mark)) return mark;
  return {};
}

DecodedText::DecodedText(std::string_view bytes, const std::filesystem::path& path) : text_(bytes) {
  for (const auto& [magic, cause] : kBinaryFormats)
    if (bytes.starts_with(magic)) refuse(path, cause);
  if (compression_of(bytes) != Compression::kNone)
    refuse(path, "this is a compressed file inside an archive; unpack the outer one");
  if (!utf16_mark_of(bytes).empty()) text_ = copy_ = from_utf16(bytes, path);
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  if (text_.substr(0, kSniffedBytes).find('\0') != std::string_view::npos) {
    refuse(path,
           "the file holds binary data (NUL bytes) where text was expected; if it is UTF-16 "
           "without a byte-order mark, save it as UTF-8");
  }
  if (text_.find('\r') != std::string_view::npos) {
    require_host_memory(static_cast<double>(text_.size()), path.string());
    text_ = copy_ = with_unix_line_ends(text_);
  }
  if (text_.find_first_not_of(" \t\n") == std::string_view::npos) refuse(path, "the file is empty");
}

void refuse(const std::filesystem::path& path, std::string_view cause) {
  throw InputError(fmt::format("{}: {}", path.string(), cause));
}

void refuse(const std::filesystem::path& path, std::size_t line, std::string_view cause) {
  throw InputError(fmt::format("{}, line {}: {}", path.string(), line, cause));
}

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return shown;
}

std::string excerpt(std::string_view text) {
  std::size_t length = std::min(text.size(), kExcerptBytes);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) {
    --length;  // Never cut inside a UTF-8 character.
  }
  return fmt::format("'{}{}'", printable(text.substr(0, length)), length < text.size() ? "..." : "");
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = is_letter(c) ? static_cast<char>(c | 0x20) : c;
  return lower;
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word(text.begin(), std::ranges::find_if(text, is_blank));
  text = trim(text.substr(word.size()));
  return word;
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim(text); !text.empty();) words.push_back(take_word(text));
  return words;
}

std::optional<std::string_view> LineReader::next() {
  while (!rest_.empty()) {
    const std::size_t length = std::min(rest_.find('\n'), rest_.size());
    untrimmed_ = rest_.substr(0, length);
    const std::string_view text = trim(untrimmed_);
    rest_.remove_prefix(std::min(length + 1, rest_.size()));
    ++line_;
    if (!text.empty()) return text;
  }
  return std::nullopt;
}

std::size_t LineReader::lines_left() const {
  std::size_t count = 0;
  for (LineReader ahead = *this; ahead.next();) ++count;
  return count;
}

}  // namespace headroom::io

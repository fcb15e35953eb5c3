#include "file_stream.hpp"

#include <zlib.h>

#include <cerrno>
#include <system_error>

#include "io/text/text.hpp"

namespace headroom::mpi {
namespace {

constexpr std::string_view kBigEndian = "\xFE\xFF";

std::filesystem::path ordinary(const std::filesystem::path& path) {
  require_ordinary_file(path);
  return path;
}

}  // namespace

void require_ordinary_file(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) io::refuse(path, error.message());
  if (std::filesystem::is_directory(status)) io::refuse(path, std::generic_category().message(EISDIR));
  if (!std::filesystem::is_regular_file(status))
    io::refuse(path, "every rank reads the file for itself, so it cannot be a pipe or a device");
}

FileStream::FileStream(const std::filesystem::path& path) : path_(path), stream_(ordinary(path)) {
  skip(0);
  if (window_.empty()) io::refuse(path, "the file is empty");
}

void FileStream::skip(std::size_t bytes) {
  const std::size_t kept = window_.erase(0, bytes).size();
  window_.resize(kWindowBytes);
  const std::size_t count = stream_.fill(std::span(window_).subspan(kept));
  checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(window_.data() + kept), count);
  window_.resize(kept + count);
}

TextStream::TextStream(FileStream& file) : file_(file), mark_(io::utf16_mark_of(file.window())) {
  file.skip(mark_.size());
}

std::string TextStream::encoded(char letter) const {
  if (mark_.empty()) return {letter};
  return mark_ == kBigEndian ? std::string{'\0', letter} : std::string{letter, '\0'};
}

std::size_t TextStream::whole_lines(std::string_view bytes) const {
  if (bytes.size() < FileStream::kWindowBytes) return bytes.size();
  const std::string feed = encoded('\n');
  const std::string carriage = encoded('\r');
  const std::size_t width = feed.size();
  for (std::size_t end = bytes.size() - width; end > 0; end -= width) {
    const std::string_view last = bytes.substr(end - width, width);
    const std::string_view next = bytes.substr(end, width);
    if (last == feed || (last == carriage && next != feed && next != carriage)) return end;
  }
  io::refuse(file_.path(), "a line is longer than a megabyte");
}

std::string_view TextStream::next_piece() {
  const std::string_view lines = file_.window().substr(0, whole_lines(file_.window()));
  if (lines.empty()) return {};
  // Without the added character, a piece of blank lines would be taken for an empty file.
  const std::string bytes = std::string(mark_).append(lines).append(encoded('%'));
  text_ = io::DecodedText(bytes, file_.path()).text();
  text_.back() = '\n';
  if (text_.ends_with("\n\n")) text_.pop_back();
  file_.skip(lines.size());
  return text_;
}

}  // namespace headroom::mpi

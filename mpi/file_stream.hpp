#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "io/bytes/input_stream.hpp"

namespace headroom::mpi {

/// Refuses what every rank could not read for itself, such as a pipe.
void require_ordinary_file(const std::filesystem::path& path);

/// A file, plain or compressed, of which only a megabyte is in memory at a time.
class FileStream {
 public:
  static constexpr std::size_t kWindowBytes = std::size_t{1} << 20U;

  explicit FileStream(const std::filesystem::path& path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// The next kWindowBytes, or all that is left. Valid until the next `skip`.
  [[nodiscard]] std::string_view window() const { return window_; }
  void skip(std::size_t bytes);
  /// The checksum of all that has been read.
  [[nodiscard]] std::uint64_t checksum() const { return checksum_; }

 private:
  std::filesystem::path path_;
  io::InputStream stream_;
  std::string window_;
  std::uint64_t checksum_ = 0;
};

/// A stream as decoded text, in pieces of whole lines.
class TextStream {
 public:
  explicit TextStream(FileStream& file);

  /// Valid until the next call. Empty at the end of the file.
  std::string_view next_piece();

 private:
  [[nodiscard]] std::string encoded(char letter) const;
  [[nodiscard]] std::size_t whole_lines(std::string_view bytes) const;

  FileStream& file_;
  std::string_view mark_;  ///< UTF-16's byte-order mark, or nothing.
  std::string text_;
};

}  // namespace headroom::mpi

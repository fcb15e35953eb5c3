#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "io/bytes/libarchive.hpp"

namespace headroom::io {

/// A tar or zip archive in memory, whose bytes must outlive this.
class ArchiveReader {
 public:
  enum class Format : std::uint8_t { kTar, kZip };
  enum class Method : std::uint8_t { kStored, kDeflated, kOther };

  /// A regular file.
  struct Entry {
    std::string name;
    std::size_t index = 0;  ///< Its position among all the headers.
    std::size_t size = 0;   ///< The size that its header claims.
    std::size_t start = 0;  ///< The offset of its stored bytes.
    std::size_t limit = 0;  ///< The offset of the next entry's stored bytes.
    bool encrypted = false;
    Method method = Method::kOther;
  };

  /// `path` is for messages.
  ArchiveReader(std::string_view bytes, Format format, std::filesystem::path path);

  /// Inflates nothing.
  std::vector<Entry> entries();

  /// If the contents have to be inflated, `storage` holds them.
  std::string_view contents(const Entry& entry, std::string& storage);

 private:
  void rewind();
  /// Null at the end.
  archive_entry* next_header();
  [[nodiscard]] std::size_t position() const;
  [[nodiscard]] Method method_of(archive_entry* header) const;
  [[nodiscard]] Entry entry_of(archive_entry* header) const;
  void inflate(const Entry& entry, std::string& storage);
  void require(bool sound) const;

  const Libarchive& library_ = libarchive();
  std::string_view bytes_;
  Format format_;
  std::filesystem::path path_;
  ArchiveHandle handle_{nullptr, nullptr};
  std::size_t headers_read_ = 0;
};

}  // namespace headroom::io

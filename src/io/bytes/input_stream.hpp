#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "io/bytes/compression.hpp"

namespace headroom::io {

/// A file or a pipe from its start to its end, inflated where it is compressed.
class InputStream {
 public:
  /// Throws InputError when it is missing or unreadable.
  explicit InputStream(const std::filesystem::path& path);
  InputStream(const InputStream&) = delete;
  InputStream& operator=(const InputStream&) = delete;
  ~InputStream();

  [[nodiscard]] int descriptor() const;
  [[nodiscard]] Compression compression() const { return compression_; }

  /// Fills the block, and returns less than its size only at the end. Throws InputError for a truncated or
  /// damaged file, which may show no sooner than there.
  std::size_t fill(std::span<char> block);

  class Source;
  class Decoder;

 private:
  std::unique_ptr<Source> source_;
  Compression compression_;
  std::unique_ptr<Decoder> decoder_;
  std::string_view pending_;
  bool ended_ = false;
};

}  // namespace headroom::io

#include "io/bytes/compression.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "io/text/text.hpp"

namespace headroom::io {
namespace {

struct Format {
  Compression compression;
  std::string_view name;
  std::string_view ending;
  std::string_view magic;
};

constexpr std::array kFormats{
    Format{Compression::kGzip, "gzip", ".gz", "\x1F\x8B"},
    Format{Compression::kZstd, "zstd", ".zst", "\x28\xB5\x2F\xFD"},
    Format{Compression::kZstd, "zstd", ".zstd", "\x50\x2A\x4D\x18"},  // pzstd starts with a frame to skip.
    Format{Compression::kXz, "xz", ".xz", "\xFD\x37\x7A\x58\x5A"},
    Format{Compression::kBzip2, "bzip2", ".bz2", "BZh"},
};

/// Little-endian, and zero past the file's end.
std::uint64_t number_at(int descriptor, std::size_t offset, std::size_t bytes) {
  std::uint64_t number = 0;
  return pread(descriptor, &number, bytes, static_cast<off_t>(offset)) < 0 ? 0 : number;
}

/// The trailer counts modulo 4 GiB, and only the last member.
std::size_t gzip_size(int descriptor, std::size_t packed) {
  const std::size_t size = number_at(descriptor, packed - 4, 4);
  return size <= kBestDeflateRatio * packed ? size : 0;
}

/// The size of the first frame, if its header states that in 4 or 8 bytes (RFC 8878, 3.1.1.1).
std::size_t zstd_size(int descriptor, std::size_t packed) {
  constexpr std::size_t kBestRatio = 32768;
  const std::uint64_t flags = number_at(descriptor, 4, 1);
  const bool plain_frame = number_at(descriptor, 0, 1) == 0x28 && (flags & 3U) == 0;
  if (!plain_frame || flags < 0x80) return 0;
  const bool has_window = (flags & 0x20U) == 0;
  const std::size_t size = number_at(descriptor, has_window ? 6 : 5, flags < 0xC0 ? 4 : 8);
  return size <= kBestRatio * packed ? size : 0;
}

}  // namespace

Compression compression_of(std::string_view bytes) {
  for (const Format& format : kFormats)
    if (bytes.starts_with(format.magic)) return format.compression;
  return Compression::kNone;
}

std::string_view name_of(Compression compression) {
  const auto* format = std::ranges::find(kFormats, compression, &Format::compression);
  return format == kFormats.end() ? "plain" : format->name;
}

std::size_t announced_size(Compression compression, int descriptor, std::size_t packed) {
  if (compression == Compression::kGzip) return gzip_size(descriptor, packed);
  return compression == Compression::kZstd ? zstd_size(descriptor, packed) : 0;
}

std::filesystem::path without_compression_ending(std::filesystem::path path) {
  if (std::ranges::count(kFormats, lowercase(path.extension().string()), &Format::ending) > 0)
    path.replace_extension();
  return path;
}

}  // namespace headroom::io

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

namespace headroom::io {

enum class Compression : std::uint8_t { kNone, kGzip, kZstd, kXz, kBzip2 };

/// Nothing in gzip or in a deflated zip member inflates to more than this many times its size.
inline constexpr std::size_t kBestDeflateRatio = 1032;

/// Goes by a file's first bytes.
Compression compression_of(std::string_view bytes);

std::string_view name_of(Compression compression);

/// The least that a file of `packed` bytes inflates to if it is sound, by its own word. Zero where it does
/// not say, or says more than it could hold.
std::size_t announced_size(Compression compression, int descriptor, std::size_t packed);

/// "a.csv" for "a.csv.gz", "a.csv.zst" and the like.
std::filesystem::path without_compression_ending(std::filesystem::path path);

}  // namespace headroom::io

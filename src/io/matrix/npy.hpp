#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "base/any_view.hpp"
#include "headroom/io.hpp"
#include "io/bytes/output_file.hpp"

namespace headroom::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Parses bytes that start with kNpyMagic; `path` is for messages.
AnyMatrix parse_npy(std::string_view bytes, const std::filesystem::path& path);

/// For reading an array in pieces.
struct NpyHeader {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool column_major = false;
  std::size_t element_bytes = 0;
  /// One or more elements, as a column. They may not be finite.
  std::function<AnyMatrix(std::string_view)> convert;
  /// Refuses the file unless the array takes this many bytes.
  std::function<void(std::size_t)> require_length;
};

/// Splits the header off the front of the bytes.
NpyHeader take_npy_header(std::string_view& bytes, const std::filesystem::path& path);

/// One column is written as a 1-D array.
void write_npy(OutputFile& file, const AnyView& matrix);

}  // namespace headroom::io

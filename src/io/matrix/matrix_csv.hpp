#pragma once

#include <filesystem>
#include <string_view>

#include "base/any_view.hpp"
#include "headroom/io.hpp"
#include "io/bytes/output_file.hpp"

namespace headroom::io {

/// Parses decoded text with a row on each line, its numbers parted by a separator or by blanks.
AnyMatrix parse_matrix_csv(std::string_view text, const std::filesystem::path& path);

/// A line a row, with no header.
void write_matrix_csv(OutputFile& file, const AnyView& matrix);

}  // namespace headroom::io

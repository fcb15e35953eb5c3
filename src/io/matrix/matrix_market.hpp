#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "base/any_view.hpp"
#include "headroom/io.hpp"
#include "io/bytes/output_file.hpp"
#include "io/matrix/matrix_entries.hpp"

namespace headroom::io {

bool is_matrix_market(std::string_view text);

/// Parses decoded text; `path` is for messages. `coordinates` is as for read_matrix_file().
AnyMatrix parse_matrix_market(std::string_view text, const std::filesystem::path& path,
                              EntrySink* coordinates);

/// Gives decoded text in pieces of whole lines, each valid until the next, and at the end an empty one.
using NextPiece = std::function<std::string_view()>;
void stream_matrix_market(const NextPiece& next_piece, const std::filesystem::path& path, EntrySink& sink);

void write_matrix_market(OutputFile& file, const AnyView& matrix);

}  // namespace headroom::io

#pragma once

#include <filesystem>
#include <string_view>

#include "io/matrix/matrix_entries.hpp"

// Harwell-Boeing, and Rutherford-Boeing, which differs only in leaving out the right-hand sides.
namespace headroom::io {

bool is_harwell_boeing(std::string_view text);

/// Parses decoded text that is_harwell_boeing(); `path` is for messages. `coordinates` is as for
/// read_matrix_file().
AnyMatrix parse_harwell_boeing(std::string_view text, const std::filesystem::path& path,
                               EntrySink* coordinates);

}  // namespace headroom::io

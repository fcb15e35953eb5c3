#pragma once

#include <cstdint>
#include <filesystem>

#include "base/any_view.hpp"
#include "headroom/io.hpp"

namespace headroom::io {

/// The most rows or columns that a file may announce. It keeps their product within 64 bits.
inline constexpr std::int64_t kLongestSide = 2'147'483'647;

class EntrySink;

/// As read_any_matrix(). If there is a sink, a file of coordinates goes to it and the result is empty.
AnyMatrix read_matrix_file(const std::filesystem::path& path, EntrySink* coordinates);

/// Such a file must have its banner: a list of coordinates would pass for three columns of a dense matrix.
bool is_named_as_matrix_market(const std::filesystem::path& path);

/// Fails now, before a long job, if write_matrix() would refuse the path's ending or could not write there.
void require_matrix_output(const std::filesystem::path& path);

void write_any_matrix(const std::filesystem::path& path, const AnyView& matrix);

}  // namespace headroom::io

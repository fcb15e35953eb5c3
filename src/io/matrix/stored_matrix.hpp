#pragma once

#include <filesystem>
#include <variant>

#include "headroom/io.hpp"
#include "headroom/sparse.hpp"

namespace headroom::io {

using StoredMatrix = std::variant<AnyMatrix, AnySparseMatrix>;

/// Under Storage::kAuto, a file of coordinates gives a sparse matrix and any other a dense one.
StoredMatrix read_stored_matrix(const std::filesystem::path& path, Storage storage);

}  // namespace headroom::io

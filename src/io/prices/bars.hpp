#pragma once

#include <cstddef>
#include <vector>

#include "io/prices/file.hpp"

namespace headroom::io {

/// Reads a table of at most `rows` rows into a PriceFile for each of its symbols. One that the request does
/// not take has its name, and no bars.
std::vector<PriceFile> parse_bars(PriceTable table, std::size_t rows, const PriceRequest& request);

}  // namespace headroom::io

#pragma once

#include <string_view>

#include "io/prices/table/columns.hpp"

namespace headroom::io {

/// Finds the separator, the header and the first bar in decoded text.
PriceTable table_of_text(std::string_view text, const PriceSource& source, const PriceOptions& options);

}  // namespace headroom::io

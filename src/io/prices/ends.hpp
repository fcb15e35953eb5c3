#pragma once

#include <span>

#include "io/prices/file.hpp"

namespace headroom::io {

/// Moves the times that mark their bars' ends to the opens. The usual step between them is a bar's length.
void move_ends_to_opens(std::span<PriceFile> files);

}  // namespace headroom::io

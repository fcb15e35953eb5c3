#pragma once

#include <span>
#include <string>

#include "io/prices/file.hpp"

namespace headroom::io {

/// Settles the file's clock, and turns its times without an offset into UTC, from the zone that its rows name
/// or else from `zone`. Without either they stay naive. A time that the clocks skip or repeat is refused
/// unless the order of the rows settles it.
void apply_time_zone(PriceFile& file, const std::string& zone);

/// The clock that all the files have, or else one with each row's offset.
PriceClock common_clock(std::span<const PriceFile> files);

}  // namespace headroom::io

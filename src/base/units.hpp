// Quantities as people read them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace headroom {

/// "1.50 GB"
std::string format_bytes(double bytes);

/// "12.3 ms"
std::string format_seconds(double seconds);

/// Reads a finite number, which may end in %.
std::optional<double> parse_fraction(std::string_view text);

/// Reads a positive time such as "50us", "1.5 ms" or "2s".
double parse_seconds(std::string_view text);

}  // namespace headroom

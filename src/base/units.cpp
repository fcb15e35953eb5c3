#include "base/units.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "headroom/error.hpp"

namespace headroom {
namespace {

std::string three_digits(double value, const char* unit) {
  const int decimals = static_cast<int>(value < 99.95) + static_cast<int>(value < 9.995);
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

}  // namespace

std::string format_bytes(double bytes) {
  if (bytes < 1000) return fmt::format("{:.0f} bytes", bytes);
  for (const char* unit : std::array{"kB", "MB", "GB", "TB", "PB"}) {
    bytes /= 1000;
    if (bytes < 999.5) return three_digits(bytes, unit);
  }
  return fmt::format("{:.3g} PB", bytes);
}

std::string format_seconds(double seconds) {
  if (seconds < 0.9995e-3) return three_digits(seconds * 1e6, "us");
  if (seconds < 0.9995) return three_digits(seconds * 1e3, "ms");
  return three_digits(seconds, "s");
}

// A percentage moves the exponent instead of dividing, so 0.045% is the very number that 0.00045 is.
std::optional<double> parse_fraction(std::string_view text) {
  const bool percent = text.ends_with('%');
  std::string digits(text.substr(0, text.size() - (percent ? 1 : 0)));
  const bool shifts = percent && digits.find_first_of("eE") == std::string::npos;
  if (shifts) digits += "e-2";
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc{} || end != digits.data() + digits.size() || !std::isfinite(number))
    return std::nullopt;
  return percent && !shifts ? number / 100 : number;
}

double parse_seconds(std::string_view text) {
  const std::map<std::string_view, double> units{{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6},
                                                 {"μs", 1e-6}, {"ms", 1e-3}, {"s", 1}};
  double number = 0;
  std::string_view unit =
      text.substr(std::from_chars(text.data(), text.data() + text.size(), number).ptr - text.data());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  if (!units.contains(unit) || !std::isfinite(number) || number <= 0) {
    throw InputError(
        fmt::format("'{}' is not a time: give a positive number and a unit, as in 50us or 2ms", text));
  }
  return number * units.at(unit);
}

}  // namespace headroom

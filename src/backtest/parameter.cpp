// Parameters as they are typed.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backtest/grid.hpp"
#include "base/units.hpp"
#include "headroom/error.hpp"
#include "headroom/sweep.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom {
namespace {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

double number(std::string_view text) {
  const auto value = parse_fraction(trimmed(text));
  if (!value) throw InputError(fmt::format("'{}' is not a number", trimmed(text)));
  return *value;
}

/// The least power of ten that makes both whole, so that 0.1:0.5:0.1 holds 0.3, not 0.30000000000000004.
double decimal_scale(double start, double step) {
  constexpr int kMostDecimals = 12;
  for (int decimals = 0; decimals <= kMostDecimals; ++decimals) {
    const double scale = std::pow(10, decimals);
    if (std::round(start * scale) / scale == start && std::round(step * scale) / scale == step) return scale;
  }
  return 0;
}

/// One item of a list: a range, or a number.
struct Run {
  double start = 0;
  double step = 0;
  double count = 1;
};

Run run_of(std::string_view item) {
  const auto parts = split(item, ':');
  if (parts.size() > 3) throw InputError("a range is start:stop or start:stop:step");
  const double start = number(parts[0]);
  if (parts.size() == 1) return {.start = start};
  if (parts.size() == 2 && trimmed(parts[1]).ends_with('%'))
    throw InputError("a range of percentages needs a step, as in 1%:5%:1%");
  const double step = parts.size() == 3 ? number(parts[2]) : 1;
  if (step == 0) throw InputError("the step is 0");
  constexpr double kRoundingSlack = 1e-9;
  const double count = std::floor((number(parts[1]) - start) / step + kRoundingSlack) + 1;
  if (count < 1) throw InputError("the range is empty");
  return {.start = start, .step = step, .count = count};
}

void append(const Run& run, std::vector<double>& values) {
  if (run.step == 0) return values.push_back(run.start);
  const double scale = decimal_scale(run.start, run.step);
  for (int i = 0; i < static_cast<int>(run.count); ++i) {
    const double value = run.start + i * run.step;
    values.push_back(scale > 1 ? std::round(value * scale) / scale : value);
  }
}

struct Listing {
  std::string_view name;
  std::vector<Run> runs;
  double count = 0;
};

Listing listing_of(std::string_view text) {
  try {
    const auto equals = text.find('=');
    if (equals == std::string_view::npos) throw InputError("write NAME=6,8,11 or NAME=start:stop[:step]");
    Listing listing{.name = trimmed(text.substr(0, equals))};
    for (const std::string_view item : split(text.substr(equals + 1), ','))
      listing.count += listing.runs.emplace_back(run_of(item)).count;
    if (!(listing.count <= backtest::kMostCombinations))
      throw InputError(fmt::format("more than {} values", backtest::kMostCombinations));
    return listing;
  } catch (const InputError& error) {
    throw InputError(fmt::format("parameter '{}': {}", text, error.what()));
  }
}

}  // namespace

Parameter Parameter::parse(std::string_view text) {
  const Listing listing = listing_of(text);
  require_host_memory(listing.count * sizeof(double), "the list of a parameter's values");
  Parameter parameter{.name = std::string(listing.name)};
  parameter.values.reserve(static_cast<std::size_t>(listing.count));
  for (const Run& run : listing.runs) append(run, parameter.values);
  return parameter;
}

void backtest::require_small_grid(const std::vector<std::string>& texts) {
  double combinations = 1;
  for (const std::string& text : texts) combinations *= listing_of(text).count;
  require_few_combinations(combinations);
}

}  // namespace headroom

// A sweep's long results, cut down to what a chart can show. Each is returned as a JSON object, whose members
// go under "series" in the result.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/sweep.hpp"

namespace headroom::report {

/// Only this many symbols of a sweep get charts of their own.
inline constexpr std::size_t kChartedSymbols = 12;

/// The ascending indices of both ends, and of the least and greatest finite value in each stretch.
std::vector<std::size_t> keep_extremes(std::span<const double> values, std::size_t stretches);

/// An account beside the prices that it traded. The spans cover the same bars; `time` may be empty.
std::string equity_json(std::span<const double> equity, std::span<const double> close,
                        std::span<const std::int64_t> time, std::size_t held_from = 0);

/// A metric over a grid. `places` is as in SweepResult. One varying parameter gives a curve; more give a map
/// for each pair of the four with the most values, where a cell holds the best of the rows that fall in it.
std::string landscape_json(const std::vector<Parameter>& parameters, std::span<const std::size_t> places,
                           std::span<const double> values, std::string_view metric);

}  // namespace headroom::report

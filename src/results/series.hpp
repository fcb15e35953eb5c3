// A sweep's long results, cut down to what a chart can show. Each is returned as a JSON object, whose members
// go under "series" in the result.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "headroom/trace.hpp"
#include "results/json.hpp"

namespace headroom::results {

/// Only this many symbols of a sweep get charts of their own.
inline constexpr std::size_t kChartedSymbols = 12;

/// The ascending indices of both ends, and of the least and greatest finite value in each stretch.
std::vector<std::size_t> keep_extremes(std::span<const double> values, std::size_t stretches);

/// An account with its drawdown and a basket's holdings, beside buy and hold, which starts at bar `held_from`
/// or else with the account.
Json equity_json(const PricesView& prices, const Trace& trace, std::size_t held_from = 0);

/// A metric over a grid. `places` is as in SweepResult. One varying parameter gives a curve; more give a map
/// for each pair of the four with the most values, where a cell holds the median of the rows that fall in it.
Json landscape_json(const std::vector<Parameter>& parameters, std::span<const std::size_t> places,
                    std::span<const double> values, std::string_view metric);

}  // namespace headroom::results

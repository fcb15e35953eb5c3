#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "headroom/prices.hpp"
#include "io/prices/source.hpp"

// Finds missing prices, missing bars and jumps in a joined series. A description is empty if there are none.
namespace headroom::io {

/// Replaces each NaN, using no later bar. Bars before the first close are dropped.
void fill_missing_prices(Prices& prices, Notes& notes);

/// The usual step between two or more rising times, in nanoseconds.
double median_step(std::span<const std::int64_t> time);

/// Bars more than one and a half usual steps apart, which summer time and short months are not. Daily bars
/// may skip weekends and holidays.
std::string describe_gaps(const PricesView& prices);

/// Whether its open or close lies outside its low and high, which the prices must have.
inline bool is_impossible(const PricesView& prices, std::size_t bar) {
  const double close = prices.close[bar];
  const double open = prices.open.empty() ? close : prices.open[bar];
  return std::min(open, close) < prices.low[bar] || std::max(open, close) > prices.high[bar];
}

/// Such bars are kept, since real files have them, but rules on highs and lows may suffer.
std::string describe_impossible_bars(const PricesView& prices);

/// Overnight jumps by the ratio of a split.
std::string describe_splits(const PricesView& prices);

}  // namespace headroom::io

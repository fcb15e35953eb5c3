#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "backtest/analysis/check.hpp"
#include "base/random.hpp"
#include "headroom/sweep.hpp"

namespace headroom::test {

inline constexpr std::int64_t kHour = 3'600'000'000'000;
inline constexpr std::int64_t kMonday = 96 * kHour;  // 5 January 1970

inline Prices bars_of(std::vector<double> close, std::int64_t hours_apart = 24) {
  Prices prices{.close = std::move(close)};
  for (std::int64_t bar = 0; bar < std::ssize(prices.close); ++bar)
    prices.time.push_back(kMonday + bar * hours_apart * kHour);
  return prices;
}

/// Prices that move in ticks and often stand still, so they tie, with opens that gap.
inline Prices ticking_prices(int bars, std::uint64_t seed, double volatility = 0.001,
                             std::int64_t hours_apart = 1) {
  Prices prices = bars_of(std::vector<double>(bars), hours_apart);
  const auto in_ticks = [](double price) { return std::ceil(price * 1000) / 1000; };
  double price = 4;
  for (int bar = 0; bar < bars; ++bar) {
    prices.open.push_back(in_ticks(price * std::exp(volatility * random_uniform(seed + 1, bar))));
    const bool stands_still = random_bits(seed + 2, bar / 23) % 4 == 0;
    if (!stands_still) price *= std::exp(volatility * random_normal(seed, bar));
    prices.close[bar] = in_ticks(price);
    const double wick = stands_still ? 1 : std::exp(volatility * std::abs(random_uniform(seed + 3, bar)));
    prices.high.push_back(std::max(prices.open[bar], in_ticks(price * wick)));
    prices.low.push_back(std::min(prices.open[bar], in_ticks(price / wick)));
    prices.volume.push_back(stands_still ? 0 : std::exp(8 * random_normal(seed + 4, bar)));
  }
  return prices;
}

inline testing::AssertionResult same_rows(const std::vector<Metrics>& found,
                                          const std::vector<Metrics>& expected) {
  if (found.size() != expected.size())
    return testing::AssertionFailure() << found.size() << " rows, not " << expected.size();
  for (std::size_t row = 0; row < found.size(); ++row) {
    if (backtest::metrics_error(found[row], expected[row]) <= backtest::kMetricBound) continue;
    return testing::AssertionFailure()
           << "row " << row << " is " << testing::PrintToString(found[row].values()) << ", not "
           << testing::PrintToString(expected[row].values());
  }
  return testing::AssertionSuccess();
}

}  // namespace headroom::test

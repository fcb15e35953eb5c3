#include "backtest/market/generate.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/random.hpp"

namespace headroom::backtest {

Prices random_walk(std::size_t bars, std::uint64_t seed) {
  constexpr std::int64_t kFirstTime = 1'704'067'200'000'000'000;
  constexpr std::int64_t kMinute = 60'000'000'000;
  Prices prices;
  double log_return = 0;
  for (std::size_t bar = 0; bar < bars; ++bar) {
    log_return += 0.0008 * random_normal(seed, bar);
    prices.time.push_back(kFirstTime + static_cast<std::int64_t>(bar) * kMinute);
    prices.close.push_back(30000 * std::exp(log_return));
  }
  return prices;
}

Parameter spread_lengths(std::string name, int first, int last, int count) {
  Parameter lengths{.name = std::move(name)};
  const double step = static_cast<double>(last - first) / std::max(count - 1, 1);
  for (int i = 0; i < count; ++i) lengths.values.push_back(std::nearbyint(first + i * step));
  return lengths;
}

Strategy two_length_strategy() { return {.long_rule = "hma3(n) > hma(m)", .short_rule = "hma3(n) < hma(m)"}; }

}  // namespace headroom::backtest

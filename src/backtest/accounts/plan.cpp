#include "backtest/accounts/plan.hpp"

#include <fmt/format.h>

#include <bit>

#include "headroom/message.hpp"

namespace headroom::backtest {

namespace {

Word own_day_ends(const Market& market, int word) {
  const int first = word * kWordBars;
  return market.day_ends[word] & first_bars(market.bars - first) & ~first_bars(market.first_bar - first);
}

}  // namespace

std::vector<std::size_t> day_ends_of(const Market& market) {
  std::vector<std::size_t> bars;
  bars.reserve(day_count(market));
  for (int word = market.first_bar / kWordBars; word * kWordBars < market.bars; ++word) {
    for (Word ends = own_day_ends(market, word); ends != 0; ends &= ends - 1)
      bars.push_back(word * kWordBars + earliest_bar(ends));
  }
  return bars;
}

std::size_t day_count(const Market& market) {
  std::size_t days = 0;
  for (int word = market.first_bar / kWordBars; word * kWordBars < market.bars; ++word)
    days += std::popcount(own_day_ends(market, word));
  return days;
}

void refuse_gauge(Gauge gauge, double value, int bar) {
  constexpr std::array kOptions{"stop_loss", "take_profit", "trailing_stop", "size"};
  throw OptionError(
      {{OptionName{kOptions.at(gauge)},
        fmt::format(" is {:g} at the entry on bar {}, but {}; keep it so with max(), or add that to "
                    "the entry's rule",
                    value, bar,
                    gauge == kSizeGauge ? "a size must be at least 0" : "a distance must be positive")}});
}

}  // namespace headroom::backtest

#include "backtest/accounts/plan.hpp"

#include <fmt/format.h>

#include "headroom/message.hpp"

namespace headroom::backtest {

std::vector<std::size_t> day_ends_of(const Market& market) {
  std::vector<std::size_t> bars;
  for (int bar = market.first_bar; bar < market.bars; ++bar) {
    if (ends_a_day(market, bar)) bars.push_back(bar);
  }
  return bars;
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

// The built-in strategies.
#include <fmt/format.h>

#include "backtest/market/calendar.hpp"
#include "headroom/error.hpp"
#include "headroom/sweep.hpp"

namespace headroom {

Strategy Strategy::named(std::string_view name, std::string_view timeframe) {
  if (name == "hma-hma3") {
    if (!timeframe.empty()) throw InputError("hma-hma3 has no higher timeframe; hma-hma3-mtf has");
    return {.long_rule = "hma3(n) > hma(n)", .short_rule = "hma3(n) < hma(n)"};
  }
  if (name != "hma-hma3-mtf")
    throw InputError(
        fmt::format("unknown strategy '{}'; the built-in ones are hma-hma3 and hma-hma3-mtf", name));
  if (timeframe.empty()) timeframe = "1h";
  if (!backtest::parse_timeframe(timeframe))
    throw InputError(fmt::format("a timeframe is written as 5m, 1h or 1d, not '{}'", timeframe));
  const auto both = [&](char side) {
    return fmt::format("hma3(n) {0} hma(n) and hma3(n)@{1} {0} hma(n)@{1}", side, timeframe);
  };
  return {.long_rule = both('>'),
          .short_rule = both('<'),
          .exit_long = fmt::format("not ({})", both('>')),
          .exit_short = fmt::format("not ({})", both('<'))};
}

}  // namespace headroom

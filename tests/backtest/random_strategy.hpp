// Strategies drawn from the whole language, for property tests.
#pragma once

#include <rapidcheck.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "backtest/market/generate.hpp"
#include "headroom/sweep.hpp"

namespace headroom::test {

inline const std::vector<std::string> kIndicatorsOfN = {"sma(n)",
                                                        "ema(n)",
                                                        "rma(n)",
                                                        "wma(n)",
                                                        "hma(n)",
                                                        "hma3(n)",
                                                        "alma(n)",
                                                        "dema(n)",
                                                        "tema(n)",
                                                        "rsi(n)",
                                                        "atr(n)",
                                                        "stdev(n)",
                                                        "bb_upper(n, 1.5)",
                                                        "macd(n, 9, 3)",
                                                        "macd_hist(n, 9, 3)",
                                                        "highest(high, n)",
                                                        "lowest(low, n)",
                                                        "wma(volume, n)",
                                                        "open[n]",
                                                        "roc(n)",
                                                        "adx(n)",
                                                        "plus_di(n)",
                                                        "minus_di(n)",
                                                        "stoch(n)",
                                                        "cci(n)",
                                                        "mfi(n)",
                                                        "dev(n)",
                                                        "vwma(n)",
                                                        "zscore(n)",
                                                        "linreg_slope(n)",
                                                        "correl(high, low, n + 3)",
                                                        "if(close > sma(n) or rsi(3) < 30, high, low[2])",
                                                        "ema(rsi(hma(5), 4), n)",
                                                        "ema((close - low) / (high - low), n)"};

inline int draw(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

inline std::string one_of(const std::vector<std::string>& texts) {
  return texts[draw(0, static_cast<int>(texts.size()) - 1)];
}

inline std::string random_price(int depth) {
  if (depth == 0)
    return one_of({"close", "open", "high", "low", "sma(n)", "hma(m)", "hma3(n)", "ema(m)", "close[n]"});
  const std::string inner = random_price(draw(0, depth - 1));
  if (draw(0, 3) == 0) return draw(0, 1) == 0 ? "max(" + inner + ", open)" : "(" + inner + " + atr(3) / 2)";
  return one_of({"sma", "ema", "rma", "wma", "hma", "hma3", "alma", "dema", "tema", "highest", "lowest",
                 "bb_lower"}) +
         "(" + inner + ", " + one_of({"n", "m", "3", "n / 2"}) + ")";
}

inline std::string random_condition(int depth) {
  if (depth > 0) {
    const std::string first = random_condition(draw(0, depth - 1));
    return "(" + first + one_of({" and ", " or ", " and not "}) + random_condition(0) + ")";
  }
  const auto frame = [] { return one_of({"", "", "", "@4h", "@4h.closed", "@1d"}); };
  const std::string relation =
      one_of({" > ", " < ", " >= ", " <= ", " != ", " crosses_above ", " crosses_below "});
  const std::string left = random_price(draw(0, 2));
  const std::string right = random_price(draw(0, 1));
  const std::string with_gaps = "(close - low) / (high - low)";
  switch (draw(0, 9)) {
    case 4:
      return one_of({"ema(", "tema(", "rma("}) + with_gaps + ", n)" + frame() + relation + "0.5";
    case 5:
      return "not rsi(" + with_gaps + ", m)" + frame() + relation + "50";
    case 0:
      return "rsi(" + left + ", m)" + frame() + relation + "50";
    case 1:
      return "macd(n, m, 4)" + frame() + relation + "macd_signal(n, m, 4)";
    case 2:
      return "sma((close - lowest(n)) / (highest(n) - lowest(n)), 2)" + frame() + relation + "0.5";
    case 3:
      return "volume" + frame() + relation + "wma(volume, m)";
    default:
      return left + frame() + relation + right + frame();
  }
}

/// With the parameters n and m wherever the strategy names them.
inline std::pair<Strategy, std::vector<Parameter>> with_grid(const Strategy& strategy) {
  std::vector<Parameter> grid;
  for (const std::string name : {"n", "m"}) {
    if (std::ranges::count(strategy.columns(), name) > 0)
      grid.push_back(backtest::spread_lengths(name, draw(1, 9), draw(10, 300), 2));
  }
  return {strategy, grid};
}

inline std::pair<Strategy, std::vector<Parameter>> random_strategy() {
  const auto rule_if = [](bool wanted) { return wanted ? random_condition(draw(0, 1) * draw(0, 2)) : ""; };
  const auto term = [] { return one_of({"", "", "", "", "0.2%", "0,3%"}); };
  const int sides = draw(0, 3);
  Strategy strategy{rule_if(sides != 0),
                    rule_if(sides != 1),
                    rule_if(sides != 0 && draw(0, 3) == 0),
                    rule_if(sides != 1 && draw(0, 3) == 0),
                    term(),
                    term(),
                    term(),
                    term()};
  const std::string rules =
      strategy.long_rule + strategy.short_rule + strategy.exit_long + strategy.exit_short;
  const bool may_never_exit = sides < 2 && rules.find("crosses") != std::string::npos;
  if (draw(0, 4) == 0 || (may_never_exit && strategy.stop_loss.empty()))
    strategy.max_bars = one_of({"1", "3", "64,700"});
  return with_grid(strategy);
}

}  // namespace headroom::test

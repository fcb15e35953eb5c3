// Slippage, the stops and the time exit, each a number or a parameter.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <vector>

#include "backtest/accounts/plan.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// The fields of a Strategy, under their names in Python.
inline constexpr std::array<std::pair<const char*, std::string Strategy::*>, 9> kStrategyFields{
    {{"long", &Strategy::long_rule},
     {"short", &Strategy::short_rule},
     {"exit_long", &Strategy::exit_long},
     {"exit_short", &Strategy::exit_short},
     {"stop_loss", &Strategy::stop_loss},
     {"take_profit", &Strategy::take_profit},
     {"trailing_stop", &Strategy::trailing_stop},
     {"max_bars", &Strategy::max_bars},
     {"slippage", &Strategy::slippage}}};

class TermSources {
 public:
  /// Appends a parameter for each term that the strategy gives several values. Throws InputError.
  TermSources(const Strategy& strategy, std::vector<Parameter>& parameters);

  /// The terms of one combination, given the values of all its parameters.
  [[nodiscard]] Terms terms(const std::vector<double>& values) const;
  [[nodiscard]] std::set<std::size_t> parameters() const;
  [[nodiscard]] bool has_stops() const { return has_stops_; }
  [[nodiscard]] bool has_time_exit() const { return has_time_exit_; }

 private:
  Terms fixed_;
  std::vector<std::pair<double Terms::*, std::size_t>> swept_;
  bool has_stops_ = false;
  bool has_time_exit_ = false;
};

}  // namespace headroom::backtest

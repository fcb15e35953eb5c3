// Slippage, the stops and the time exit, each a number or a parameter.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <vector>

#include "backtest/plan.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

class TermSources {
 public:
  /// Appends a parameter for each term that the strategy gives several values. Throws InputError.
  TermSources(const Strategy& strategy, std::vector<Parameter>& parameters);

  /// Given the values of all parameters.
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

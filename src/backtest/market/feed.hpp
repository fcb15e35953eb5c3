// The prices as the kernels read them: the bars, and the candles of each higher timeframe.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "backtest/accounts/plan.hpp"
#include "backtest/market/calendar.hpp"
#include "backtest/rules/resolver.hpp"
#include "headroom/prices.hpp"

namespace headroom::backtest {

/// The columns are in host memory, and stay valid as long as the prices do.
class Feed {
 public:
  /// Throws InputError for a column that is read and unusable.
  Feed(const PricesView& prices, const Calendar& calendar, const Needs& needs, const SweepOptions& options,
       bool has_stops);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  /// Call it once, before any walk. `days` start at `first_bar`. A nonzero `periods_per_year` wins.
  void open_account(int first_bar, const Calendar::Days& days, double periods_per_year);

  [[nodiscard]] const Market& market() const { return market_; }
  /// The bars, then each timeframe.
  [[nodiscard]] const std::vector<Axis>& axes() const { return axes_; }
  [[nodiscard]] const std::vector<int>& candle_starts(int frame) const { return starts_[frame]; }

 private:
  void add_timeframe(const PricesView& prices, const std::set<Column>& columns, std::vector<int> starts);

  Market market_;
  std::vector<Axis> axes_;
  std::vector<Word> day_ends_;
  std::vector<std::vector<int>> starts_;
  std::deque<std::vector<int>> candle_numbers_;
  std::deque<std::vector<double>> derived_columns_;
};

}  // namespace headroom::backtest

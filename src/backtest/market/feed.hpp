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

/// Throws InputError unless the times rise and the closes are prices.
void require_usable_bars(const PricesView& prices);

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
  /// An own column's value at each bar, and the first bar on which it has one.
  [[nodiscard]] const double* own_values(Column column) const {
    return own_columns_.front()[column_slot(column) - kPriceSlots];
  }
  [[nodiscard]] int first_defined(Column column) const;

 private:
  void add_timeframe(const PricesView& prices, const std::set<Column>& columns, std::vector<int> starts);
  void add_own_columns(const PricesView& prices, const Calendar& calendar, const Needs& needs,
                       Rounding rounding);
  void add_funding(Column rates);
  void add_session_ends(const PricesView& prices, const Calendar& calendar, int minutes);
  /// A bit for each bar, which lasts as long as the feed.
  Word* new_bits();

  Market market_;
  std::vector<Axis> axes_;
  std::deque<std::vector<Word>> bits_;
  std::vector<std::vector<const double*>> own_columns_;  ///< For each axis.
  std::vector<int> own_starts_;
  std::vector<std::vector<int>> starts_;
  std::deque<std::vector<int>> candle_numbers_;
  std::deque<std::vector<double>> derived_columns_;
};

}  // namespace headroom::backtest

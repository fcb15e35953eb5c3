#include "backtest/market/feed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "headroom/error.hpp"

namespace headroom::backtest {
namespace {

// Prices within these limits keep every sum and ratio of them inside the range of a double.
constexpr double kLowestPrice = 1e-100;
constexpr double kHighestPrice = 1e100;
constexpr double kFeeLimit = 0.5;

void require_length(std::string_view column, std::size_t length, std::size_t bars) {
  if (length != 0 && length != bars) {
    throw InputError(fmt::format("the prices have {} closes but {} values of {}", bars, length, column));
  }
}

/// Null for a column that is absent.
const double* usable(const PricesView& prices, Column column) {
  const auto values = column_of(prices, column);
  const std::string_view name = kColumnNames.at(static_cast<std::size_t>(column));
  require_length(name, values.size(), prices.close.size());
  const double least = column == Column::kVolume ? 0 : kLowestPrice;
  const auto bad =
      std::ranges::find_if_not(values, [&](double x) { return x >= least && x <= kHighestPrice; });
  if (bad != values.end()) {
    throw InputError(fmt::format("{}[{}] is {}, but {}, from {} to {}", name, bad - values.begin(), *bad,
                                 least == 0 ? "a volume must be a number" : "a price must be positive", least,
                                 kHighestPrice));
  }
  return values.empty() ? nullptr : values.data();
}

void require_bars(const PricesView& prices) {
  const std::size_t bars = prices.close.size();
  if (bars > kMostBars)
    throw InputError(fmt::format("there are {} bars, and the limit is {}", bars, kMostBars));
  require_length("time", prices.time.size(), bars);
  require_length("open", prices.open.size(), bars);
  const auto unordered = std::ranges::adjacent_find(prices.time, std::greater_equal());
  if (unordered != prices.time.end()) {
    const auto bar = unordered - prices.time.begin();
    throw InputError(fmt::format("time[{}] is not later than time[{}]: bars go oldest first", bar + 1, bar));
  }
}

Market market_of(const PricesView& prices, const SweepOptions& options, bool has_stops) {
  const bool fee_is_usable = options.fee >= 0 && options.fee < kFeeLimit;
  if (!fee_is_usable) {
    throw InputError(fmt::format("the fee is {:g}% a side, but must be at least 0 and under {}%",
                                 100 * options.fee, 100 * kFeeLimit));
  }
  require_bars(prices);
  if (options.fill == Fill::kNextOpen && prices.open.empty())
    throw InputError("a next-open fill needs opens, and the prices have none");
  Market market{.close = usable(prices, Column::kClose),
                .bars = static_cast<int>(prices.close.size()),
                .fills_next_bar = options.fill != Fill::kClose && !prices.open.empty(),
                .fee = options.fee};
  market.fill_price = market.fills_next_bar ? usable(prices, Column::kOpen) : market.close;
  if (!has_stops) return market;
  market.open = usable(prices, Column::kOpen);
  market.high = usable(prices, Column::kHigh);
  market.low = usable(prices, Column::kLow);
  return market;
}

/// A candle's value once a bar has joined it.
double joined(Column column, double so_far, double bar) {
  switch (column) {
    case Column::kOpen:
      return so_far;
    case Column::kHigh:
      return std::max(so_far, bar);
    case Column::kLow:
      return std::min(so_far, bar);
    case Column::kVolume:
      return so_far + bar;
    default:
      return bar;
  }
}

}  // namespace

Feed::Feed(const PricesView& prices, const Calendar& calendar, const Needs& needs,
           const SweepOptions& options, bool has_stops)
    : market_(market_of(prices, options, has_stops)), axes_{{.rows = market_.bars}} {
  axes_[0].columns[column_slot(Column::kClose)] = market_.close;
  for (const Column column : needs.columns[0]) {
    if (column != Column::kClose) axes_[0].columns[column_slot(column)] = usable(prices, column);
  }
  for (std::size_t frame = 0; frame < needs.timeframes.size(); ++frame) {
    add_timeframe(prices, needs.columns.at(frame + 1),
                  calendar.candle_starts(prices.time, needs.timeframes[frame]));
  }
}

void Feed::open_account(int first_bar, const Calendar::Days& days, double periods_per_year) {
  if (!(periods_per_year >= 0 && std::isfinite(periods_per_year)))
    throw InputError(fmt::format("the periods in a year are a positive number, not {}", periods_per_year));
  const auto mark = [&](int bar) { day_ends_[bar / kWordBars] |= Word{1} << (bar % kWordBars); };
  day_ends_.resize(ceil_div(market_.bars, kWordBars));
  mark(market_.bars - 1);
  for (const int start : days.starts) {
    if (start > 0) mark(first_bar + start - 1);
  }
  market_.day_ends = day_ends_.data();
  market_.first_bar = first_bar;
  market_.periods_per_year = periods_per_year > 0 && !days.starts.empty() ? periods_per_year : days.per_year;
}

void Feed::add_timeframe(const PricesView& prices, const std::set<Column>& columns, std::vector<int> starts) {
  const auto frame = static_cast<int>(starts_.size());
  std::vector<int>& candle_of = candle_numbers_.emplace_back(market_.bars);
  for (int bar = 0, candle = -1; bar < market_.bars; ++bar) {
    if (candle + 1 < std::ssize(starts) && starts[candle + 1] == bar) ++candle;
    candle_of[bar] = candle;
  }
  Axis axis{.rows = static_cast<int>(starts.size()), .candle_of_bar = candle_of.data()};
  for (const Column column : columns) {
    const double* bars = usable(prices, column);
    std::vector<double>& closed = derived_columns_.emplace_back(starts.size());
    std::vector<double>& live = derived_columns_.emplace_back(column == Column::kClose ? 0 : market_.bars);
    for (int bar = 0; bar < market_.bars; ++bar) {
      double& candle = closed[candle_of[bar]];
      candle = starts[candle_of[bar]] == bar ? bars[bar] : joined(column, candle, bars[bar]);
      if (!live.empty()) live[bar] = candle;
    }
    axis.columns[column_slot(column)] = closed.data();
    if (!live.empty()) axes_[0].columns[live_column_slot(frame, column)] = live.data();
  }
  axes_.push_back(axis);
  starts_.push_back(std::move(starts));
}

}  // namespace headroom::backtest

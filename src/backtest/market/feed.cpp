#include "backtest/market/feed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "headroom/message.hpp"
#include "runtime/memory/host_memory.hpp"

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
  const bool fee_is_usable = std::abs(options.fee) < kFeeLimit;
  if (!fee_is_usable) {
    throw InputError(fmt::format("the fee is {:g}% a side, but a fee or a rebate must be under {}%",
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
  market.open = market.fills_next_bar ? market.fill_price : usable(prices, Column::kOpen);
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

void mark(Word* bits, int bar) { bits[bar / kWordBars] |= Word{1} << (bar % kWordBars); }

}  // namespace

void require_usable_bars(const PricesView& prices) {
  if (prices.close.empty()) throw InputError("the prices have no bars");
  require_bars(prices);
  usable(prices, Column::kClose);
}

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
  add_own_columns(prices, calendar, needs, options.rounding);
  if (needs.funding) {
    market_.open = usable(prices, Column::kOpen);
    add_funding(*needs.funding);
  }
  if (needs.flat_at) add_session_ends(prices, calendar, *needs.flat_at);
}

int Feed::first_defined(Column column) const {
  return is_own(column) ? own_starts_[column_slot(column) - kPriceSlots] : 0;
}

Word* Feed::new_bits() { return bits_.emplace_back(ceil_div(market_.bars, kWordBars)).data(); }

void Feed::add_own_columns(const PricesView& prices, const Calendar& calendar, const Needs& needs,
                           Rounding rounding) {
  if (needs.own.empty()) return;
  require_host_memory(static_cast<double>(needs.own.size() * sizeof(double)) * market_.bars,
                      "the rules' own columns, with one for each setting of sar and supertrend");
  own_columns_.assign(axes_.size(), std::vector<const double*>(needs.own.size()));
  own_starts_.resize(needs.own.size());
  for (const auto& [column, index] : needs.own) {
    const std::span<const int> starts = column.axis == 0 ? std::span<const int>() : starts_[column.axis - 1];
    const std::vector<double>& live =
        derived_columns_.emplace_back(values_of(column, prices, calendar, starts, rounding));
    own_columns_[0][index] = live.data();
    own_starts_[index] =
        static_cast<int>(std::ranges::find_if(live, [](double x) { return !std::isnan(x); }) - live.begin());
    if (column.axis == 0) continue;
    std::vector<double>& closed = derived_columns_.emplace_back(starts.size());
    for (int bar = 0; bar < market_.bars; ++bar) closed[axes_[column.axis].candle_of_bar[bar]] = live[bar];
    own_columns_[column.axis][index] = closed.data();
  }
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    axes_[axis].own_columns = own_columns_[axis].data();
    axes_[axis].own_count = static_cast<int>(needs.own.size());
  }
}

void Feed::add_funding(Column rates) {
  market_.funding = own_values(rates);
  Word* bars = new_bits();
  for (int bar = 1; bar < market_.bars; ++bar) {
    const double rate = market_.funding[bar];
    if (std::abs(rate) >= kFeeLimit) {
      throw InputError(
          fmt::format("the funding rate of bar {} is {:g}%, but must be under {}%; 0.01% is 0.0001", bar,
                      100 * rate, 100 * kFeeLimit));
    }
    if (std::abs(rate) > 0) mark(bars, bar);
  }
  market_.funding_bars = bars;
}

void Feed::add_session_ends(const PricesView& prices, const Calendar& calendar, int minutes) {
  const std::int64_t length = usual_step(prices.time);
  if (prices.time.empty() || prices.clock.dates_only || length >= kNanosPerDay)
    throw OptionError({{OptionName{"flat_at"}, " needs bars that have times and are shorter than a day"}});
  Word* closed = new_bits();
  Word* flat = new_bits();
  std::vector<int> ends = calendar.days(prices.time).starts;
  ends.push_back(market_.bars);
  const auto time_left = [&](int bar) { return calendar.time_until(minutes, prices.time[bar]); };
  for (std::size_t day = 1; day < ends.size(); ++day) {
    int late = ends[day - 1];  // The first bar that ends after the time.
    while (late < ends[day] && time_left(late) >= length) ++late;
    // The prices may stop in the middle of their last session.
    if (late == market_.bars && time_left(late - 1) >= 2 * length) continue;
    for (int bar = std::max(late - 1, ends[day - 1]); bar < ends[day]; ++bar) mark(closed, bar);
    if (late > ends[day - 1] && (late == ends[day] || time_left(late) < 0)) mark(flat, late - 1);
  }
  market_.closed_bars = closed;
  market_.flat_bars = flat;
}

void Feed::open_account(int first_bar, const Calendar::Days& days, double periods_per_year) {
  if (!(periods_per_year >= 0 && std::isfinite(periods_per_year)))
    throw InputError(fmt::format("the periods in a year are a positive number, not {}", periods_per_year));
  Word* day_ends = new_bits();
  mark(day_ends, market_.bars - 1);
  for (const int start : days.starts) {
    if (start > 0) mark(day_ends, first_bar + start - 1);
  }
  market_.day_ends = day_ends;
  market_.first_bar = first_bar;
  market_.is_daily = std::ssize(days.starts) == market_.bars - first_bar;
  market_.periods_per_year = periods_per_year > 0 && !days.starts.empty() ? periods_per_year : days.per_year;
  market_.years = static_cast<double>(days.starts.size()) / market_.periods_per_year;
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

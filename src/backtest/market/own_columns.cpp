#include "backtest/market/own_columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backtest/market/path_indicators.hpp"
#include "backtest/rules/indicators.hpp"
#include "headroom/error.hpp"

namespace headroom::backtest {
namespace {

std::vector<double> given_values(const NamedColumnView& column, std::size_t bars) {
  constexpr double kLargestValue = 1e100;
  if (column.values.size() != bars) {
    throw InputError(fmt::format("the prices have {} closes but {} values of {}", bars, column.values.size(),
                                 column.name));
  }
  const auto bad = std::ranges::find_if(column.values, [](double x) { return std::abs(x) > kLargestValue; });
  if (bad != column.values.end()) {
    throw InputError(fmt::format("{}[{}] is {}, but a value must be empty or within {} of 0", column.name,
                                 bad - column.values.begin(), *bad, kLargestValue));
  }
  return {column.values.begin(), column.values.end()};
}

std::vector<double> clock_values(OwnColumn::Kind kind, const PricesView& prices, const Calendar& calendar) {
  std::vector<double> values;
  values.reserve(prices.time.size());
  for (const std::int64_t time : prices.time) {
    const Calendar::Reading clock = calendar.read(time);
    if (kind == OwnColumn::Kind::kTime) values.push_back(clock.hours);
    if (kind == OwnColumn::Kind::kWeekday) values.push_back(clock.weekday);
    if (kind == OwnColumn::Kind::kDay) values.push_back(clock.day);
    if (kind == OwnColumn::Kind::kMonth) values.push_back(clock.month);
  }
  return values;
}

Candle candle_at(const PricesView& prices, std::size_t bar) {
  const auto or_zero = [&](std::span<const double> column) { return bar < column.size() ? column[bar] : 0; };
  return {or_zero(prices.high), or_zero(prices.low), prices.close[bar], or_zero(prices.volume)};
}

std::vector<double> session_vwap(const PricesView& prices, const Calendar& calendar) {
  const std::vector<int> starts = calendar.days(prices.time).starts;
  std::vector<double> values(prices.close.size());
  auto next = starts.begin();
  double centre = 0;  // Distances from it sum to exactly 0 on flat prices.
  double turnover = 0;
  double volume = 0;
  for (int bar = 0; bar < std::ssize(values); ++bar) {
    const Candle candle = candle_at(prices, bar);
    const double typical = (candle.high + candle.low + candle.close) / 3;
    if (next != starts.end() && *next == bar) {
      ++next;
      centre = typical;
      turnover = volume = 0;
    }
    turnover += (typical - centre) * candle.volume;
    volume += candle.volume;
    values[bar] = volume > 0 ? centre + turnover / volume : NAN;
  }
  return values;
}

/// Each bar steps a copy of the state that the closed candles left.
template <class State>
std::vector<double> follow(State closed, const PricesView& prices, std::span<const int> starts) {
  std::vector<double> values(prices.close.size());
  auto next = starts.begin();
  State live = closed;
  Candle candle;
  for (int bar = 0; bar < std::ssize(values); ++bar) {
    const Candle own = candle_at(prices, bar);
    if (starts.empty() || (next != starts.end() && *next == bar)) {
      if (!starts.empty()) ++next;
      closed = live;
      candle = own;
    } else {
      candle = {std::max(candle.high, own.high), std::min(candle.low, own.low), own.close,
                candle.volume + own.volume};
    }
    live = closed;
    values[bar] = live.step(candle);
  }
  return values;
}

}  // namespace

std::vector<double> values_of(const OwnColumn& column, const PricesView& prices, const Calendar& calendar,
                              std::span<const int> candle_starts, Rounding rounding) {
  const std::vector<double>& numbers = column.numbers;
  switch (column.kind) {
    case OwnColumn::Kind::kGiven:
      return given_values(prices.columns[column.given], prices.close.size());
    case OwnColumn::Kind::kVwap:
      return session_vwap(prices, calendar);
    case OwnColumn::Kind::kObv:
      return follow(OnBalanceVolume(), prices, candle_starts);
    case OwnColumn::Kind::kSar:
      return follow(ParabolicSar(numbers[0], numbers[1]), prices, candle_starts);
    case OwnColumn::Kind::kSupertrend:
      return follow(Supertrend(whole_length(numbers[0], rounding), numbers[1]), prices, candle_starts);
    default:
      return clock_values(column.kind, prices, calendar);
  }
}

}  // namespace headroom::backtest

#include "backtest/market/bounds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "headroom/message.hpp"

namespace headroom::backtest {
namespace {

constexpr std::string_view kBarPrefix = "bar:";

[[noreturn]] void refuse(const char* option, const std::string& text, const std::string& problem) {
  throw OptionError({{OptionName{option, text}, " " + problem}});
}

struct Bars {
  std::size_t begin;
  std::size_t end;
};

/// Returns the bars that open within the period, or at the bar, that the text names.
Bars bars_named(const PricesView& prices, const Calendar& calendar, const char* option,
                const std::string& text) {
  if (text.starts_with(kBarPrefix)) {
    std::size_t bar = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + kBarPrefix.size(), last, bar);
    bar = std::min(bar, prices.close.size());
    if (error == std::errc() && end == last) return {bar, std::min(bar + 1, prices.close.size())};
  }
  const auto period = calendar.period(text);
  if (!period)
    refuse(option, text,
           "is neither a time such as 2023, 2023-06-01 or 2023-06-01 09:30, nor a bar such as bar:200");
  if (prices.time.empty()) refuse(option, text, "needs prices with times; name a bar, as in bar:200");
  const auto bar_at = [&](std::int64_t time) -> std::size_t {
    return std::ranges::lower_bound(prices.time, time) - prices.time.begin();
  };
  return {bar_at(period->begin), bar_at(period->end)};
}

}  // namespace

std::string bar_text(std::size_t bar) { return fmt::format("{}{}", kBarPrefix, bar); }

SweepOptions from_first_bar(SweepOptions options, const SweepSetting& setting) {
  options.start = bar_text(setting.first_bar);
  return options;
}

std::size_t first_bar_of(const PricesView& prices, const Calendar& calendar, const std::string& start) {
  if (start.empty()) return 0;
  const std::size_t first = bars_named(prices, calendar, "start", start).begin;
  if (first >= prices.close.size())
    refuse("start", start, "lies after the last bar, or after the end that was given");
  return first;
}

std::size_t end_bar_of(const PricesView& prices, const Calendar& calendar, const std::string& end) {
  if (end.empty()) return prices.close.size();
  const std::size_t past = bars_named(prices, calendar, "end", end).end;
  if (past == 0) refuse("end", end, "lies before the first bar");
  return past;
}

PricesView slice(const PricesView& prices, std::size_t begin, std::size_t end) {
  const auto part = [&](auto column) {
    return column.size() == prices.close.size() ? column.subspan(begin, end - begin) : column;
  };
  PricesView sliced{part(prices.time),  part(prices.open),   part(prices.high), part(prices.low),
                    part(prices.close), part(prices.volume), prices.clock};
  for (const auto& [name, values] : prices.columns) sliced.columns.push_back({name, part(values)});
  return sliced;
}

}  // namespace headroom::backtest

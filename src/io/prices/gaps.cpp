#include "io/prices/gaps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "base/time_zone.hpp"
#include "headroom/error.hpp"
#include "io/text/timestamps.hpp"

namespace headroom::io {
namespace {

constexpr std::size_t kSampledSteps = 10'000;
/// China's markets close for this long at the new year.
constexpr double kLongestHoliday = 11.5 * kNanosPerDay;

void drop_bars_before_a_close(Prices& prices, Notes& notes) {
  const auto known = std::ranges::find_if(prices.close, [](double close) { return !std::isnan(close); });
  if (known == prices.close.end()) throw InputError("no bar has a positive close to fill the others from");
  const std::ptrdiff_t count = known - prices.close.begin();
  if (count == 0) return;
  prices.time.erase(prices.time.begin(), prices.time.begin() + count);
  for (std::vector<double>* column :
       {&prices.open, &prices.high, &prices.low, &prices.close, &prices.volume}) {
    if (!column->empty()) column->erase(column->begin(), column->begin() + count);
  }
  for (auto& [name, values] : prices.columns) values.erase(values.begin(), values.begin() + count);
  notes.emplace_back(fmt::format("dropped {} of the bars, which came before the first close", count));
}

/// In double, since five centuries of nanoseconds overflow 63 bits.
double step_before(std::span<const std::int64_t> time, std::size_t bar) {
  return static_cast<double>(static_cast<std::uint64_t>(time[bar]) -
                             static_cast<std::uint64_t>(time[bar - 1]));
}

std::string format_duration(double nanos) {
  constexpr std::array<std::pair<double, std::string_view>, 3> kUnits{
      {{kNanosPerDay, "d"}, {3'600 * kNanosPerSecond, "h"}, {60 * kNanosPerSecond, "min"}}};
  for (const auto& [length, name] : kUnits) {
    if (nanos >= length) return fmt::format("{:.4g} {}", nanos / length, name);
  }
  return fmt::format("{:.4g} s", nanos / kNanosPerSecond);
}

/// A market that never closes has a seventh of its daily bars on Saturdays.
bool rests_on_weekends(const PricesView& prices) {
  const TimeZone zone(prices.clock);
  TimeZone::Period period = zone.period_at(prices.time.front());
  const auto saturdays = std::ranges::count_if(prices.time, [&](std::int64_t time) {
    if (time >= period.end) period = zone.period_at(time);
    const std::chrono::nanoseconds local(time + period.offset);
    return std::chrono::weekday(std::chrono::sys_days(std::chrono::floor<std::chrono::days>(local))) ==
           std::chrono::Saturday;
  });
  return 14 * saturdays < std::ssize(prices.time);
}

/// The ratio of a usual split that lies within a night's ordinary move of `factor`, which is over 1.
std::optional<double> split_near(double factor) {
  if (factor < 1.4) return std::nullopt;
  for (const double ratio : {1.5, 2., 3., 4., 5., 6., 7., 8., 10., 12., 15., 20., 25., 30., 40., 50., 100.}) {
    if (std::abs((factor / ratio) - 1) < (ratio < 2 ? 0.02 : 0.06)) return ratio;
  }
  return std::nullopt;
}

}  // namespace

void fill_missing_prices(Prices& prices, Notes& notes) {
  drop_bars_before_a_close(prices, notes);
  for (std::size_t bar = 0; bar < prices.close.size(); ++bar) {
    const auto known = [bar](const std::vector<double>& column) {
      return column.empty() ? NAN : column[bar];
    };
    const auto fill = [bar](std::vector<double>& column, double value) {
      if (!column.empty() && std::isnan(column[bar])) column[bar] = value;
    };
    // fmin and fmax pass over NaN, so a bound that is missing does not bind.
    const auto within_range = [&](double price) {
      return std::fmin(std::fmax(price, known(prices.low)), known(prices.high));
    };
    const double previous = within_range(prices.close[bar == 0 ? 0 : bar - 1]);
    fill(prices.open, previous);
    fill(prices.close, previous);
    fill(prices.high, std::fmax(known(prices.open), prices.close[bar]));
    fill(prices.low, std::fmin(known(prices.open), prices.close[bar]));
  }
}

double median_step(std::span<const std::int64_t> time) {
  std::vector<double> steps;
  const std::size_t stride = 1 + (time.size() / kSampledSteps);
  for (std::size_t bar = 1; bar < time.size(); bar += stride) steps.push_back(step_before(time, bar));
  const auto middle = steps.begin() + ((std::ssize(steps) - 1) / 2);
  std::ranges::nth_element(steps, middle);
  return *middle;
}

std::string describe_impossible_bars(const PricesView& prices) {
  if (prices.high.empty() || prices.low.empty()) return "";
  std::size_t count = 0;
  std::size_t first = 0;
  for (std::size_t bar = 0; bar < prices.close.size(); ++bar) {
    if (is_impossible(prices, bar) && count++ == 0) first = bar;
  }
  if (count == 0) return "";
  return fmt::format("the open or close lies outside the low and high in {} of {} bars, first at {}", count,
                     prices.close.size(), iso_time(prices.time[first]));
}

std::string describe_gaps(const PricesView& prices) {
  const std::span<const std::int64_t> time = prices.time;
  if (time.size() < 3) return "";
  const double usual = median_step(time);
  const bool has_holidays = std::abs(usual - kNanosPerDay) < 0.1 * kNanosPerDay && rests_on_weekends(prices);
  const double allowed = has_holidays ? kLongestHoliday : 1.5 * usual;
  std::size_t gaps = 0;
  std::size_t longest = 1;
  for (std::size_t bar = 1; bar < time.size(); ++bar) {
    if (step_before(time, bar) <= allowed) continue;
    ++gaps;
    longest = step_before(time, bar) > step_before(time, longest) ? bar : longest;
  }
  if (gaps == 0) return "";
  return fmt::format("bars are {} apart, with {} gap{}; the longest is {}, from {}", format_duration(usual),
                     gaps, gaps == 1 ? "" : "s", format_duration(step_before(time, longest)),
                     iso_time(time[longest - 1]));
}

std::string describe_splits(const PricesView& prices) {
  const std::span<const double> opens = prices.open.empty() ? prices.close : prices.open;
  std::size_t count = 0;
  std::string first;
  for (std::size_t bar = 1; bar < prices.time.size(); ++bar) {
    // Without opens, a step of a week or a month cannot reveal an overnight jump.
    const double step = step_before(prices.time, bar);
    if (step < 0.25 * kNanosPerDay || (prices.open.empty() && step > 5 * kNanosPerDay)) continue;
    const double before = prices.close[bar - 1];
    const std::optional<double> ratio = split_near(std::max(before / opens[bar], opens[bar] / before));
    if (!ratio || count++ > 0) continue;
    first =
        fmt::format("the price goes from {:g} to {:g} overnight at {}, as in a {}split of {:g} to 1", before,
                    opens[bar], iso_time(prices.time[bar]), before < opens[bar] ? "reverse " : "", *ratio);
  }
  if (count == 0) return "";
  return fmt::format("{}{}; a sweep counts that as a gain or loss, so use adjusted prices if it was one",
                     first, count > 1 ? fmt::format(" ({} such jumps in all)", count) : "");
}

}  // namespace headroom::io

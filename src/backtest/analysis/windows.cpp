#include "backtest/analysis/windows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "backtest/market/calendar.hpp"
#include "headroom/error.hpp"

namespace headroom {
namespace backtest {
namespace {

constexpr int kMostFolds = 1000;

std::optional<int> whole_number(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() && number > 0 ? std::optional(number) : std::nullopt;
}

/// Lengths along the prices: in bars, or in seconds from the first.
struct Lengths {
  std::int64_t train;
  std::int64_t test;
  bool in_seconds = false;
};

Lengths lengths_of(const PricesView& prices, const Windows& windows) {
  if (windows.train.empty() && windows.test.empty()) {
    constexpr int kTestsPerTraining = 3;
    if (windows.count < 1 || windows.count > kMostFolds)
      throw InputError(
          fmt::format("walk-forward takes 1 to {} test windows, not {}", kMostFolds, windows.count));
    const std::int64_t test = std::ssize(prices.close) / (windows.count + kTestsPerTraining);
    if (test == 0)
      throw InputError(
          fmt::format("{} bars are too few for {} test windows", prices.close.size(), windows.count));
    return {std::ssize(prices.close) - windows.count * test, test};
  }
  if (const auto train = whole_number(windows.train), test = whole_number(windows.test); train && test)
    return {*train, *test};
  const auto train = parse_duration(windows.train);
  const auto test = parse_duration(windows.test);
  if (!train || !test) {
    throw InputError(fmt::format(
        "walk-forward windows are both in bars, as 5000:1000, or both in time, as 60d:15d, not '{}:{}'",
        windows.train, windows.test));
  }
  if (prices.time.empty()) throw InputError("walk-forward windows in time need prices with times");
  return {*train, *test, true};
}

}  // namespace

std::vector<Fold> cut_folds(const PricesView& prices, const Windows& windows) {
  const Lengths lengths = lengths_of(prices, windows);
  const std::size_t bars = prices.close.size();
  const auto mark_of = [&](std::size_t bar) {
    if (!lengths.in_seconds) return static_cast<std::int64_t>(bar);
    return static_cast<std::int64_t>((static_cast<std::uint64_t>(prices.time[bar]) - prices.time[0]) /
                                     kNanosPerSecond);
  };
  const auto bar_at = [&](std::int64_t mark) {
    std::size_t low = 0;
    for (std::size_t high = bars; low < high;) {
      const std::size_t middle = (low + high) / 2;
      mark_of(middle) < mark ? low = middle + 1 : high = middle;
    }
    return low;
  };
  std::vector<Fold> folds;
  for (std::size_t begin = bar_at(lengths.train); begin < bars; begin = folds.back().test_end) {
    const std::int64_t mark = mark_of(begin) - (mark_of(begin) - lengths.train) %
                                                   lengths.test;  // Skips windows that fall in a gap.
    folds.push_back({.train_begin = windows.expanding ? 0 : bar_at(mark - lengths.train),
                     .test_begin = begin,
                     .test_end = bar_at(mark + lengths.test)});
    if (folds.back().train_begin == begin) {
      throw InputError(
          fmt::format("a gap in the prices leaves no bar to train on before bar {}{}", begin,
                      windows.train.ends_with('m') ? "; m is minutes, so give months in days" : ""));
    }
    if (folds.size() > kMostFolds)
      throw InputError(fmt::format("these lengths make more than {} test windows", kMostFolds));
  }
  if (folds.empty())
    throw InputError(
        fmt::format("a training window of {} leaves none of the {} bars to test on", windows.train, bars));
  return folds;
}

}  // namespace backtest

Windows Windows::parse(std::string_view text) {
  if (const auto colon = text.find(':'); colon != std::string_view::npos && text.size() > 1)
    return {.train = std::string(text.substr(0, colon)), .test = std::string(text.substr(colon + 1))};
  const auto count = backtest::whole_number(text);
  if (!count)
    throw InputError(
        fmt::format("walk-forward takes a number of windows, or TRAIN:TEST as 60d:15d, not '{}'", text));
  return {.count = *count};
}

}  // namespace headroom

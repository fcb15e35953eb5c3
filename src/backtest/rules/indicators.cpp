// A new indicator is a row of the table, with a formula or a function here. Both devices, higher timeframes
// and the reference follow from that.
#include "backtest/rules/indicators.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace headroom::backtest {
namespace {

template <Window kWindow>
Node over_window(Calculus& on, const Call& call) {
  return on.window(kWindow, call.source, call.length());
}

Node wma(Calculus& on, const Call& call, Node x, double length) {
  return on.window(Window::kWeightedMean, x, whole_length(length, call.rounding));
}

Node hma(Calculus& on, const Call& call) {
  const double n = call.length();
  const Node lead =
      on.sum({{2, wma(on, call, call.source, n / 2)}, {call.weight(-1), wma(on, call, call.source, n)}});
  return wma(on, call, lead, std::sqrt(n));
}

Node hma3(Calculus& on, const Call& call) {
  const double n = call.length();
  const auto part = [&](double divisor) { return wma(on, call, call.source, n / divisor); };
  return wma(on, call, on.sum({{3, part(6)}, {call.weight(-1), part(4)}, {call.weight(-1), part(2)}}), n / 2);
}

Node alma(Calculus& on, const Call& call) {
  const int n = call.length();
  if (n > call.bars) return on.lag(call.source, n);  // It is never defined, so skip computing weights.
  const double peak_age = (1 - call.numbers[1]) * (n - 1);
  const double nearest = std::abs(std::clamp(std::round(peak_age), 0.0, n - 1.0) - peak_age);
  const double width = n / call.numbers[2];
  std::vector<double> weights(n);
  for (int age = 0; age < n; ++age) {
    // Relative to the largest weight, so that a narrow bell does not underflow as a whole.
    const double distance = std::abs(age - peak_age);
    weights[age] =
        distance > nearest ? std::exp((nearest - distance) / width * (nearest + distance) / width / 2) : 1;
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return on.filter(call.source, weights);
}

Node exponential(Calculus& on, Node x, int length) { return on.smooth(x, length, 2.0 / (length + 1)); }
Node wilder(Calculus& on, Node x, int length) { return on.smooth(x, length, 1.0 / length); }

Node ema(Calculus& on, const Call& call) { return exponential(on, call.source, call.length()); }
Node rma(Calculus& on, const Call& call) { return wilder(on, call.source, call.length()); }

Node dema(Calculus& on, const Call& call) {
  const Node once = ema(on, call);
  return on.sum({{2, once}, {call.weight(-1), exponential(on, once, call.length())}});
}

Node tema(Calculus& on, const Call& call) {
  const Node once = ema(on, call);
  const Node twice = exponential(on, once, call.length());
  return on.sum({{3, once}, {call.weight(-3), twice}, {1, exponential(on, twice, call.length())}});
}

Node rsi(Calculus& on, const Call& call) {
  const Node step = on.sum({{1, call.source}, {-1, on.lag(call.source, 1)}});
  const Node change = on.combine(Operation::kSnap, step, call.source);
  const auto average = [&](double sign) {
    return wilder(on, on.combine(Operation::kLarger, on.sum({{sign, change}}), on.constant(0)),
                  call.length());
  };
  const Node gains = average(1);
  return on.sum({{100, on.combine(Operation::kShare, gains, average(-1))}});
}

Node true_range(Calculus& on, const Call& call) {
  const Node before = on.lag(call.source, 1);
  return on.sum({{1, on.combine(Operation::kLarger, on.column(Column::kHigh), before)},
                 {-1, on.combine(Operation::kSmaller, on.column(Column::kLow), before)}});
}

Node atr(Calculus& on, const Call& call) { return wilder(on, true_range(on, call), call.length()); }

/// As in TA-Lib, the directional averages count the first bar as one without a move.
Node wilder_from_zero(Calculus& on, Node x, int length) {
  return on.skip(wilder(on, on.from_zero(x), length), 1);
}

/// The average of the moves past the last bar's range on one side, where they exceed those on the other.
Node directional_move(Calculus& on, const Call& call, double side) {
  const auto move = [&](double towards) {
    const Node edge = on.column(towards > 0 ? Column::kHigh : Column::kLow);
    return on.sum({{towards, edge}, {-towards, on.lag(edge, 1)}});
  };
  const Node own = move(side);
  const Node lead = on.combine(Operation::kSnap, on.sum({{1, own}, {-1, move(-side)}}), call.source);
  const Node counted = on.combine(Operation::kProduct, on.combine(Operation::kLarger, own, on.constant(0)),
                                  is_positive(on, lead));
  return wilder_from_zero(on, counted, call.length());
}

template <int kSide>
Node directional_index(Calculus& on, const Call& call) {
  const Node move = directional_move(on, call, kSide);
  const Node range = wilder_from_zero(on, true_range(on, call), call.length());
  return on.sum({{100, on.combine(Operation::kShare, move, on.sum({{1, range}, {-1, move}}))}});
}

Node adx(Calculus& on, const Call& call) {
  const Node up = directional_move(on, call, 1);
  const Node down = directional_move(on, call, -1);
  const Node lead = on.sum({{1, up}, {-1, down}});
  const Node share = on.combine(Operation::kShare, on.combine(Operation::kLargerSize, lead, lead),
                                on.sum({{2, on.combine(Operation::kSmaller, up, down)}}));
  return wilder(on, on.sum({{100, share}}), call.length());
}

/// The weighted mean leads the plain one by (n - 1) / 6 steps of the fitted line.
Node linreg_slope(Calculus& on, const Call& call) {
  const double scale = call.length() > 1 ? 6.0 / (call.length() - 1) : 0;
  return on.sum({{scale, over_window<Window::kWeightedMean>(on, call)},
                 {-scale, over_window<Window::kMean>(on, call)}});
}

/// The distances from `centre` of the values from `first` up to `end` bars ago, summed as a tree.
Node distances(Calculus& on, Node x, Node centre, int first, int end) {
  if (end - first == 1) {
    const Node gap = on.sum({{1, on.lag(x, first)}, {-1, centre}});
    return on.combine(Operation::kLargerSize, gap, gap);
  }
  const int part = (end - first + kMostTerms - 1) / kMostTerms;
  std::vector<Weighted> terms;
  for (int from = first; from < end; from += part)
    terms.push_back({1, distances(on, x, centre, from, std::min(from + part, end))});
  return on.sum(terms);
}

Node mean_deviation(Calculus& on, const Call& call) {
  const Node mean = over_window<Window::kMean>(on, call);
  return on.sum({{1.0 / call.length(), distances(on, call.source, mean, 0, call.length())}});
}

Node stdev(Calculus& on, const Call& call) {
  const Node variance = over_window<Window::kVariance>(on, call);
  return on.combine(Operation::kRoot, variance, variance);
}

template <int kSide>
Node bollinger(Calculus& on, const Call& call) {
  return on.sum(
      {{1, over_window<Window::kMean>(on, call)}, {call.weight(kSide * call.numbers[1]), stdev(on, call)}});
}

// As in TA-Lib, the shorter length is the fast one, and both averages start on the same bar.
Node macd_line(Calculus& on, const Call& call) {
  const int fast = std::min(call.length(0), call.length(1));
  const int slow = std::max(call.length(0), call.length(1));
  return on.sum({{1, exponential(on, on.skip(call.source, slow - fast), fast)},
                 {-1, exponential(on, call.source, slow)}});
}

Node macd(Calculus& on, const Call& call) { return on.skip(macd_line(on, call), call.length(2) - 1); }
Node macd_signal(Calculus& on, const Call& call) {
  return exponential(on, macd_line(on, call), call.length(2));
}

Node macd_hist(Calculus& on, const Call& call) {
  const Node line = macd_line(on, call);
  return on.sum({{1, line}, {-1, exponential(on, line, call.length(2))}});
}

const std::vector<Indicator>& indicators() {
  using Kind = Argument::Kind;
  using Scale = Indicator::Scale;
  static const std::vector<Argument> length{Argument{}};
  static const std::vector<Argument> wilders{{.fallback = 14}};
  static const std::vector<Argument> bands{{.fallback = 20}, {"deviations", Kind::kNumber, 2}};
  static const std::vector<Argument> periods{
      {"fast", Kind::kLength, 12}, {"slow", Kind::kLength, 26}, {"signal", Kind::kLength, 9}};
  static const std::vector<Argument> deviations{{"length", Kind::kShortLength, 14}};
  static const std::vector<Column> range{Column::kHigh, Column::kLow};
  static const std::vector<Column> whole_bar{Column::kHigh, Column::kLow, Column::kVolume};
  using Own = OwnColumn::Kind;
  static const std::vector<Indicator> table{
      {"sma", length, over_window<Window::kMean>},
      {"ema", length, ema},
      {"rma", length, rma},
      {"wma", length, over_window<Window::kWeightedMean>},
      {"hma", length, hma, Scale::kOvershoot},
      {"hma3", length, hma3, Scale::kOvershoot},
      {"alma", {{}, {"offset", Kind::kNumber, 0.85}, {"sigma", Kind::kPositive, 6}}, alma},
      {"dema", length, dema, Scale::kOvershoot},
      {"tema", length, tema, Scale::kOvershoot},
      {"rsi", wilders, rsi, Scale::kOwn},
      {"atr", wilders, atr, Scale::kSpread, 0, range},
      {"stdev", length, stdev, Scale::kSpread},
      {"bb_upper", bands, bollinger<1>, Scale::kOvershoot},
      {"bb_middle", bands, over_window<Window::kMean>},
      {"bb_lower", bands, bollinger<-1>, Scale::kOvershoot},
      {"macd", periods, macd, Scale::kSpread},
      {"macd_signal", periods, macd_signal, Scale::kSpread},
      {"macd_hist", periods, macd_hist, Scale::kSpread},
      {"highest", length, over_window<Window::kHighest>},
      {"lowest", length, over_window<Window::kLowest>},
      {"adx", wilders, adx, Scale::kOwn, 0, range},
      {"plus_di", wilders, directional_index<1>, Scale::kOwn, 0, range},
      {"minus_di", wilders, directional_index<-1>, Scale::kOwn, 0, range},
      {"linreg_slope", wilders, linreg_slope, Scale::kSpread},
      {"dev", deviations, mean_deviation, Scale::kSpread},
      {.name = "hlc3", .sources = 0, .reads = range, .formula = "(high + low + close) / 3"},
      {.name = "roc", .arguments = {{.fallback = 10}}, .formula = "100 * (x / x[max(n, 1)] - 1)"},
      {.name = "zscore", .arguments = length, .formula = "(x - sma(x, n)) / stdev(x, n)"},
      {.name = "vwma",
       .arguments = length,
       .reads = {Column::kVolume},
       .formula = "sma(x * volume, n) / sma(volume, n)"},
      {.name = "stoch",
       .arguments = {{.fallback = 5}, {"smoothing", Kind::kLength, 3}},
       .sources = 0,
       .reads = range,
       .formula = "sma(if(highest(high, n) > lowest(low, n),"
                  " 100 * (close - lowest(low, n)) / (highest(high, n) - lowest(low, n)), 0), m)"},
      {.name = "cci",
       .arguments = deviations,
       .sources = 0,
       .reads = range,
       .formula = "if(highest(hlc3(), n) > lowest(hlc3(), n),"
                  " (hlc3() - sma(hlc3(), n)) / (0.015 * dev(hlc3(), n)), 0)"},
      {.name = "mfi",
       .arguments = wilders,
       .sources = 0,
       .reads = whole_bar,
       .formula = "if(highest(if(hlc3() != hlc3()[1], volume, 0), n) > 0,"
                  " 100 * sma(if(hlc3() > hlc3()[1], hlc3() * volume, 0), n)"
                  " / sma(if(hlc3() != hlc3()[1], hlc3() * volume, 0), n), 0)"},
      {.name = "correl",
       .arguments = {{.fallback = 30}},
       .sources = 2,
       .formula = "if(stdev(x, n) > 0 and stdev(y, n) > 0,"
                  " (sma(x * y, n) - sma(x, n) * sma(y, n)) / (stdev(x, n) * stdev(y, n)), 0)"},
      {.name = "obv", .scale = Scale::kOwn, .sources = 0, .reads = {Column::kVolume}, .own = Own::kObv},
      {.name = "vwap", .sources = 0, .reads = whole_bar, .own = Own::kVwap},
      {.name = "sar",
       .arguments = {{"step", Kind::kPositive, 0.02}, {"most", Kind::kPositive, 0.2}},
       .sources = 0,
       .reads = range,
       .own = Own::kSar},
      {.name = "supertrend",
       .arguments = {{.fallback = 10}, {"factor", Kind::kPositive, 3}},
       .sources = 0,
       .reads = range,
       .own = Own::kSupertrend},
      {.name = "time", .scale = Scale::kOwn, .sources = 0, .own = Own::kTime},
      {.name = "weekday", .scale = Scale::kOwn, .sources = 0, .own = Own::kWeekday},
      {.name = "day", .scale = Scale::kOwn, .sources = 0, .own = Own::kDay},
      {.name = "month", .scale = Scale::kOwn, .sources = 0, .own = Own::kMonth},
  };
  return table;
}

}  // namespace

int whole_length(double length, Rounding rounding) {
  // A length such as 0.1 * 30 misses a whole number only by rounding, and counts as that number.
  const double whole = rounding == Rounding::kFloor ? length * (1 + kTieBand) : std::nearbyint(length);
  return std::max(1, static_cast<int>(whole));
}

std::string Indicator::signature() const {
  std::string text =
      fmt::format("{}({}", name, std::array{"", "[source,] ", "[source,] other, "}.at(sources));
  for (const Argument& argument : arguments) {
    text += argument.name;
    if (argument.fallback) text += fmt::format("={}", *argument.fallback);
    if (&argument != &arguments.back()) text += ", ";
  }
  return text + ')';
}

const Indicator* find_indicator(std::string_view name) {
  const auto found = std::ranges::find(indicators(), name, &Indicator::name);
  return found == indicators().end() ? nullptr : &*found;
}

std::string indicator_names() {
  std::string names;
  for (const Indicator& indicator : indicators())
    names += fmt::format("{}{}", names.empty() ? "" : ", ", indicator.name);
  return names;
}

}  // namespace headroom::backtest

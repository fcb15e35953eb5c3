// A new indicator is a function here and a row of the table. Both devices, higher timeframes and the
// reference follow from that.
#include "backtest/rules/indicators.hpp"

#include <fmt/format.h>

#include <algorithm>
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

Node atr(Calculus& on, const Call& call) {
  const Node before = on.lag(call.source, 1);
  const Node range = on.sum({{1, on.combine(Operation::kLarger, on.column(Column::kHigh), before)},
                             {-1, on.combine(Operation::kSmaller, on.column(Column::kLow), before)}});
  return wilder(on, range, call.length());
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
      {"atr", wilders, atr, Scale::kSpread, true},
      {"stdev", length, stdev, Scale::kSpread},
      {"bb_upper", bands, bollinger<1>, Scale::kOvershoot},
      {"bb_middle", bands, over_window<Window::kMean>},
      {"bb_lower", bands, bollinger<-1>, Scale::kOvershoot},
      {"macd", periods, macd, Scale::kSpread},
      {"macd_signal", periods, macd_signal, Scale::kSpread},
      {"macd_hist", periods, macd_hist, Scale::kSpread},
      {"highest", length, over_window<Window::kHighest>},
      {"lowest", length, over_window<Window::kLowest>},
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
  std::string text = fmt::format("{}({}", name, reads_range ? "" : "[source,] ");
  for (const Argument& argument : arguments) {
    text += argument.name;
    if (argument.fallback) text += fmt::format("={}", *argument.fallback);
    text += &argument == &arguments.back() ? ")" : ", ";
  }
  return text;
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

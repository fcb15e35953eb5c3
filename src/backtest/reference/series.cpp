#include "backtest/reference/series.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace headroom::backtest {
namespace {

// Means are of distances from the newest value, whose rounding is far smaller.
double mean_of(const double* x, int n) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; ++i) sum += x[i] - x[n - 1];
  return x[n - 1] + sum / n;
}

double weighted_mean_of(const double* x, int n) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; ++i) sum += (i + 1) * (x[i] - x[n - 1]);
  return x[n - 1] + sum / (n * (n + 1.0) / 2);
}

double window_of(Window window, const double* x, int n) {
  if (window == Window::kWeightedMean) return weighted_mean_of(x, n);
  const double mean = mean_of(x, n);
  if (window == Window::kMean || std::isnan(mean)) return mean;
  if (window == Window::kHighest) return *std::max_element(x, x + n);
  if (window == Window::kLowest) return *std::min_element(x, x + n);
  double squares = 0;
  for (int i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
  return squares / n;
}

double combination_of(Operation operation, double a, double b) {
  if (operation == Operation::kSnap) return std::abs(a) < kTieBand * std::abs(b) ? 0 : a;
  if (operation == Operation::kFirstDefined) return std::isnan(a) ? b : a;
  if (std::isnan(a) || std::isnan(b)) return kNoValue;
  switch (operation) {
    case Operation::kProduct:
      return a * b;
    case Operation::kQuotient:
      return b == 0 ? kNoValue : a / b;
    case Operation::kLarger:
      return std::max(a, b);
    case Operation::kSmaller:
      return std::min(a, b);
    case Operation::kLargerSize:
      return std::max(std::abs(a), std::abs(b));
    case Operation::kShare:
      return a + b < kLeastTotal ? 0 : a / (a + b);
    case Operation::kLog:
      return a > 0 ? std::log(a) : kNoValue;
    default:
      return std::sqrt(a);
  }
}

}  // namespace

double ReferenceSeries::Step::ago(std::size_t rows) const {
  return rows < values.size() ? values[values.size() - 1 - rows] : kNoValue;
}

const double* ReferenceSeries::Step::last(std::size_t count) const {
  return count <= values.size() ? &values[values.size() - count] : nullptr;
}

ReferenceSeries::ReferenceSeries(const PricesView& prices, const Feed& feed, const std::vector<int>* starts)
    : prices_(prices), feed_(&feed), starts_(starts) {
  for (int frame = 0; starts == nullptr && frame + 1 < std::ssize(feed.axes()); ++frame)
    timeframes_.push_back(std::make_unique<ReferenceSeries>(prices, feed, &feed.candle_starts(frame)));
}

Node ReferenceSeries::column(Column column) {
  if (is_own(column)) {
    return add(starts_ == nullptr ? feed_->first_defined(column) : 0,
               [this, bars = feed_->own_values(column)] { return bars[bar_]; });
  }
  return add(0, [this, column, bars = column_of(prices_, column), candle = 0.0]() mutable {
    const double next = bars[bar_];
    if (opens_row_ || column == Column::kClose) return candle = next;
    if (column == Column::kHigh) candle = std::max(candle, next);
    if (column == Column::kLow) candle = std::min(candle, next);
    if (column == Column::kVolume) candle += next;
    return candle;
  });
}

Node ReferenceSeries::constant(double value) {
  return add(0, [value] { return value; });
}

Node ReferenceSeries::sum(const std::vector<Weighted>& terms) {
  std::vector<std::pair<double, const Step*>> parts;
  std::int64_t first = 0;
  for (const auto& [weight, node] : terms)
    first = std::max(first, parts.emplace_back(weight, source(node)).second->first);
  return add(first, [parts] {
    double total = 0;
    for (const auto& [weight, step] : parts) total += weight * step->values.back();
    return total;
  });
}

Node ReferenceSeries::combine(Operation operation, Node a, Node b) {
  const Step* left = source(a);
  const Step* right = source(b);
  return add(std::max(left->first, right->first),
             [=] { return combination_of(operation, left->ago(0), right->ago(0)); });
}

Node ReferenceSeries::window(Window window, Node x, int length) {
  const Step* from = source(x, length);
  return add(from->first + length - 1, [=] {
    const double* values = from->last(length);
    return values == nullptr ? kNoValue : window_of(window, values, length);
  });
}

Node ReferenceSeries::filter(Node x, const std::vector<double>& weights) {
  const Step* from = source(x, weights.size());
  return add(from->first + std::ssize(weights) - 1, [=] {
    double total = 0;
    for (std::size_t age = weights.size(); age-- > 0;) total += weights[age] * from->ago(age);
    return total;
  });
}

const ReferenceSeries::Step* ReferenceSeries::accumulate(const Step* from, const auto& next) {
  const std::size_t self = steps_.size();
  return source(add(0,
                    [=, this] {
                      const double before = row_ == 0 ? 0 : steps_[self]->ago(1);
                      return std::isnan(from->ago(0)) ? before : next(before, from->ago(0));
                    }),
                2);
}

Node ReferenceSeries::smooth(Node x, int length, double pace) {
  const Step* from = source(x);
  const Step* count = accumulate(from, [](double before, double /*value*/) { return before + 1; });
  const Step* average = accumulate(from, [=](double before, double value) {
    return before + (count->ago(0) <= length ? 1 / count->ago(0) : pace) * (value - before);
  });
  return add(from->first + length - 1, [=] { return count->ago(0) < length ? kNoValue : average->ago(0); });
}

Node ReferenceSeries::lag(Node x, int bars) {
  const Step* from = source(x, bars + 1);
  return add(from->first + bars, [=] { return from->ago(bars); });
}

Node ReferenceSeries::skip(Node x, int count) {
  const Step* from = source(x);
  return add(from->first + count, [=, this] { return row_ < from->first + count ? kNoValue : from->ago(0); });
}

Node ReferenceSeries::from_zero(Node x) {
  const Step* from = source(x);
  return add(0, [=, this] { return row_ < from->first ? 0 : from->ago(0); });
}

Node ReferenceSeries::from_timeframe(int frame, Node x, bool closed) {
  ReferenceSeries& candles = *timeframes_[frame];
  const int age = closed ? 1 : 0;
  const Step* from = candles.source(x, age + 1);
  const std::int64_t candle = from->first + age;
  return add(candle < std::ssize(*candles.starts_) ? (*candles.starts_)[candle] : kNever,
             [=] { return from->ago(age); });
}

void ReferenceSeries::advance() {
  for (const auto& candles : timeframes_) candles->advance();
  ++bar_;
  opens_row_ = starts_ == nullptr || (row_ + 1 < std::ssize(*starts_) && (*starts_)[row_ + 1] == bar_);
  row_ += opens_row_ ? 1 : 0;
  for (const auto& step : steps_) {
    std::vector<double>& values = step->values;
    if (values.size() > 2 * step->kept + 1000)
      values.erase(values.begin(), values.end() - static_cast<std::ptrdiff_t>(step->kept));
    if (opens_row_) values.emplace_back();
    values.back() = step->compute();
  }
}

Node ReferenceSeries::add(std::int64_t first, std::function<double()> compute) {
  steps_.push_back(std::make_unique<Step>(Step{.compute = std::move(compute), .first = first}));
  return static_cast<Node>(steps_.size() - 1);
}

const ReferenceSeries::Step* ReferenceSeries::source(Node x, std::size_t rows) {
  Step& step = *steps_[static_cast<std::size_t>(x)];
  step.kept = std::max(step.kept, rows);
  return &step;
}

}  // namespace headroom::backtest

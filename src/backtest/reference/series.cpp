#include "backtest/reference/series.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace headroom::backtest {
namespace {

/// Skips undefined values, and starts as their plain mean.
class Smoothing {
 public:
  Smoothing(int length, double pace) : length_(length), pace_(pace) {}

  void close(double /*value*/) { closed_ = latest_; }

  double with(double value) {
    latest_ = closed_;
    if (!std::isnan(value)) {
      latest_.count += 1;
      latest_.average += (latest_.count <= length_ ? 1 / latest_.count : pace_) * (value - latest_.average);
    }
    return latest_.count < length_ ? kNoValue : latest_.average;
  }

  void close_each(const double* values, double* answers, int count) {
    Smoothing own = *this;
    for (int i = 0; i < count; ++i) {
      answers[i] = own.with(values[i]);
      own.close(values[i]);
    }
    *this = own;
  }

 private:
  struct State {
    double count = 0;
    double average = 0;
  };

  double length_;
  double pace_;
  State closed_;
  State latest_;
};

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

ReferenceSeries::ReferenceSeries(const PricesView& prices, const Feed& feed, Summing summing,
                                 const std::vector<int>* starts)
    : prices_(prices), feed_(&feed), summing_(summing), starts_(starts) {
  for (int frame = 0; starts == nullptr && frame + 1 < std::ssize(feed.axes()); ++frame)
    timeframes_.push_back(
        std::make_unique<ReferenceSeries>(prices, feed, summing, &feed.candle_starts(frame)));
}

Node ReferenceSeries::add_step(std::int64_t first, std::function<void(double* values)> compute) {
  Step& step = *steps_.emplace_back(std::make_unique<Step>());
  step.first = first;
  step.compute = std::move(compute);
  return static_cast<Node>(steps_.size() - 1);
}

Node ReferenceSeries::add(std::int64_t first, auto value_at) {
  return add_step(first, [this, kept = std::optional(std::move(value_at))](double* values) mutable {
    auto own = std::move(*kept);  // Here its state can stay in registers.
    for (int i = 0, count = count_; i < count; ++i) values[i] = own(i);
    kept.emplace(std::move(own));
  });
}

Node ReferenceSeries::follow(Node x, std::int64_t delay, auto window) {
  if constexpr (requires { &decltype(window)::close_each; }) {
    if (starts_ == nullptr) {  // Then no row is ever unfinished.
      return add_step(first_of(x) + delay, [this, from = latest(x), window](double* values) mutable {
        window.close_each(from, values, count_);
      });
    }
  }
  return add(first_of(x) + delay, [this, from = latest(x), window, value = 0.0](int i) mutable {
    if (opens_row_[i] && rows_[i] > 0) window.close(value);
    value = from[i];
    return window.with(value);
  });
}

Node ReferenceSeries::column(Column column) {
  if (is_own(column)) {
    return add(starts_ == nullptr ? feed_->first_defined(column) : 0,
               [this, bars = feed_->own_values(column)](int i) { return bars[first_bar_ + i]; });
  }
  const double* bars = column_of(prices_, column).data();
  if (starts_ == nullptr || column == Column::kClose)
    return add(0, [this, bars](int i) { return bars[first_bar_ + i]; });
  return add(0, [this, column, bars, candle = 0.0](int i) mutable {
    const double next = bars[first_bar_ + i];
    if (opens_row_[i]) return candle = next;
    if (column == Column::kHigh) candle = std::max(candle, next);
    if (column == Column::kLow) candle = std::min(candle, next);
    if (column == Column::kVolume) candle += next;
    return candle;
  });
}

Node ReferenceSeries::constant(double value) {
  return add(0, [value](int /*i*/) { return value; });
}

Node ReferenceSeries::sum(const std::vector<Weighted>& terms) {
  std::vector<std::pair<double, const double*>> parts;
  std::int64_t first = 0;
  for (const auto& [weight, node] : terms) {
    parts.emplace_back(weight, latest(node));
    first = std::max(first, first_of(node));
  }
  return add_step(first, [this, parts = std::move(parts)](double* totals) {
    std::fill_n(totals, count_, 0);
    for (const auto& [weight, values] : parts) {
      for (int i = 0; i < count_; ++i) totals[i] += weight * values[i];
    }
  });
}

Node ReferenceSeries::combine(Operation operation, Node a, Node b) {
  return add(std::max(first_of(a), first_of(b)), [operation, left = latest(a), right = latest(b)](int i) {
    return combination_of(operation, left[i], right[i]);
  });
}

Node ReferenceSeries::window(Window window, Node x, int length) {
  const auto with = [&](auto sums) { return follow(x, length - 1, std::move(sums)); };
  if (summing_ == Summing::kAfresh || length == 1)
    return with(
        LastValues(length, [=](const double* values) { return summed_afresh(window, values, length); }));
  switch (window) {
    case Window::kMean:
      return with(TwoBatches<Window::kMean>(length));
    case Window::kWeightedMean:
      return with(TwoBatches<Window::kWeightedMean>(length));
    case Window::kHighest:
      return with(TwoBatches<Window::kHighest>(length));
    case Window::kLowest:
      return with(TwoBatches<Window::kLowest>(length));
    default:
      return with(TwoBatches<Window::kVariance>(length));
  }
}

Node ReferenceSeries::filter(Node x, const std::vector<double>& weights) {
  return follow(x, std::ssize(weights) - 1, LastValues(weights.size(), [own = weights](const double* values) {
                  return std::inner_product(own.rbegin(), own.rend(), values, 0.0);
                }));
}

Node ReferenceSeries::smooth(Node x, int length, double pace) {
  return follow(x, length - 1, Smoothing(length, pace));
}

Node ReferenceSeries::lag(Node x, int bars) {
  return follow(x, bars, LastValues(bars + 1, [](const double* values) { return values[0]; }));
}

Node ReferenceSeries::skip(Node x, int count) {
  const std::int64_t first = first_of(x) + count;
  return add(first, [this, first, from = latest(x)](int i) { return rows_[i] < first ? kNoValue : from[i]; });
}

Node ReferenceSeries::from_zero(Node x) {
  return add(0,
             [this, first = first_of(x), from = latest(x)](int i) { return rows_[i] < first ? 0 : from[i]; });
}

Node ReferenceSeries::from_timeframe(int frame, Node x, bool closed) {
  ReferenceSeries& candles = *timeframes_[frame];
  const Node read = closed ? candles.lag(x, 1) : x;
  const std::int64_t candle = candles.first_of(read);
  return add(candle < std::ssize(*candles.starts_) ? (*candles.starts_)[candle] : kNever,
             [from = candles.latest(read)](int i) { return from[i]; });
}

int ReferenceSeries::advance() {
  for (const auto& candles : timeframes_) candles->advance();
  first_bar_ += count_;
  count_ = std::min(kBarsAtOnce, feed_->market().bars - first_bar_);
  int row = last_row_;
  for (int i = 0, count = count_; i < count; ++i) {
    opens_row_[i] =
        starts_ == nullptr || (row + 1 < std::ssize(*starts_) && (*starts_)[row + 1] == first_bar_ + i);
    row += opens_row_[i] ? 1 : 0;
    rows_[i] = row;
  }
  last_row_ = row;
  for (const auto& step : steps_) step->compute(step->values.data());
  return count_;
}

}  // namespace headroom::backtest

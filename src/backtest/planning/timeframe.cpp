#include "backtest/planning/timeframe.hpp"

#include <algorithm>

namespace headroom::backtest {

Node Timeframe::column(Column column) {
  return add(candles_.column(column), {{1, bars_.column_at(live_column_slot(frame_, column))}});
}

Node Timeframe::constant(double value) { return add(candles_.constant(value), {{1, bars_.constant(value)}}); }

Node Timeframe::sum(const std::vector<Weighted>& terms) {
  std::vector<Weighted> closed;
  std::vector<Weighted> nows;
  std::vector<Weighted> pasts;
  for (const auto& [weight, node] : terms) {
    const Forms x = forms_of(node);
    closed.push_back({weight, x.closed});
    if (x.live.past) pasts.push_back({weight, *x.live.past});
    auto same = std::ranges::find(nows, x.live.now.node, &Weighted::node);
    if (same == nows.end()) same = nows.insert(same, {0, x.live.now.node});
    same->weight += weight * x.live.now.weight;
  }
  Live live{nows.size() == 1 ? nows[0] : Weighted{1, bars_.sum(nows)}};
  if (!pasts.empty()) live.past = candles_.sum(pasts);
  return add(candles_.sum(closed), live);
}

Node Timeframe::combine(Operation operation, Node a, Node b) {
  const Forms left = forms_of(a);
  const Forms right = forms_of(b);
  return add(candles_.combine(operation, left.closed, right.closed),
             {{1, bars_.combine(operation, flatten(left.live), flatten(right.live))}});
}

Node Timeframe::window(Window window, Node x, int length) {
  if (length == 1) return window == Window::kVariance ? sum({{0, x}}) : x;
  const Forms source = forms_of(x);
  return add(candles_.window(window, source.closed, length), live_window(window, source, length));
}

Timeframe::Live Timeframe::live_window(Window window, const Forms& x, int length) {
  const double n = length;
  const Node others = candles_.window(window, x.closed, length - 1);
  if (window == Window::kMean) return mix(1 / n, x.live, {(n - 1) / n, others});
  if (window == Window::kWeightedMean) return mix(2 / (n + 1), x.live, {(n - 1) / (n + 1), others});
  if (window == Window::kVariance) {
    const Node distance = flatten(mix(1, x.live, {-1, candles_.window(Window::kMean, x.closed, length - 1)}));
    return mix((n - 1) / (n * n), {{1, bars_.combine(Operation::kProduct, distance, distance)}},
               {(n - 1) / n, others});
  }
  const Operation pick = window == Window::kHighest ? Operation::kLarger : Operation::kSmaller;
  return {{1, bars_.combine(pick, flatten(x.live), flatten(only_past(others)))}};
}

Node Timeframe::filter(Node x, const std::vector<double>& weights) {
  if (weights.size() == 1) return sum({{weights[0], x}});
  const Forms source = forms_of(x);
  const Node others = candles_.filter(source.closed, {weights.begin() + 1, weights.end()});
  return add(candles_.filter(source.closed, weights), mix(weights[0], source.live, {1, others}));
}

Node Timeframe::smooth(Node x, int length, double pace) {
  const Forms source = forms_of(x);
  const Node closed = candles_.smooth(source.closed, length, pace);
  // During its first candle it is still a mean.
  const Node seed = flatten(forms_of(window(Window::kMean, x, length)).live);
  Node steady = flatten(mix(pace, source.live, {1 - pace, closed}));
  if (candles_.has_gaps(source.closed)) {
    // Gaps put off the candle that completes the first mean, and a gap in this one keeps the last value.
    const auto [state, count] = candles_.running_mean(source.closed, length, pace);
    const Node mean = flatten(mix(1.0 / length, source.live, {1 - 1.0 / length, state}));
    const Node late_seed = bars_.once_counted(mean, flatten(only_past(count)), length - 1);
    const Node otherwise = bars_.combine(Operation::kFirstDefined, late_seed, flatten(only_past(closed)));
    steady = bars_.combine(Operation::kFirstDefined, steady, otherwise);
  }
  return add(closed, {{1, bars_.splice(seed, steady, first_bar(candles_.first_defined(closed) + 1))}});
}

Node Timeframe::lag(Node x, int bars) {
  if (bars == 0) return x;
  const Node closed = forms_of(x).closed;
  return add(candles_.lag(closed, bars), only_past(candles_.lag(closed, bars - 1)));
}

Node Timeframe::skip(Node x, int count) {
  Forms skipped = forms_of(x);
  skipped.closed = candles_.skip(skipped.closed, count);
  skipped.live.now.node =
      bars_.starting_at(skipped.live.now.node, first_bar(candles_.first_defined(skipped.closed)));
  return add(skipped.closed, skipped.live);
}

Node Timeframe::from_zero(Node x) {
  const Forms source = forms_of(x);
  return add(candles_.from_zero(source.closed), {{1, bars_.from_zero(flatten(source.live))}});
}

Node Timeframe::on_bars(Node x, bool closed) {
  return flatten(closed ? only_past(forms_of(x).closed) : forms_of(x).live);
}

int Timeframe::first_bar(int candle) const { return candle < std::ssize(starts_) ? starts_[candle] : kNever; }

Node Timeframe::add(Node closed, const Live& live) {
  forms_.push_back({closed, live});
  return static_cast<Node>(forms_.size() - 1);
}

Node Timeframe::flatten(const Live& live) {
  if (!live.past) return bars_.sum({live.now});
  return bars_.gather(live.now, frame_, candles_, *live.past,
                      first_bar(candles_.first_defined(*live.past) + 1));
}

Timeframe::Live Timeframe::only_past(Node past) { return {{0, bars_.column(Column::kClose)}, past}; }

/// weight * live + past
Timeframe::Live Timeframe::mix(double weight, const Live& live, Weighted past) {
  std::vector<Weighted> pasts{past};
  if (live.past) pasts.push_back({weight, *live.past});
  return {{weight * live.now.weight, live.now.node}, candles_.sum(pasts)};
}

}  // namespace headroom::backtest

// The series that a plan needs, on the bars and on each timeframe, and the memory that they take.
#pragma once

#include <deque>

#include "backtest/market/feed.hpp"
#include "backtest/planning/timeframe.hpp"

namespace headroom::backtest {

class Axes final : public BarCalculus {
 public:
  explicit Axes(const Feed& feed);
  Axes(const Axes&) = delete;
  Axes& operator=(const Axes&) = delete;

  Node column(Column column) override {
    return bars_.starting_at(bars_.column(column), feed_.first_defined(column));
  }
  Node constant(double value) override { return bars_.constant(value); }
  Node sum(const std::vector<Weighted>& terms) override { return bars_.sum(terms); }
  Node combine(Operation operation, Node a, Node b) override { return bars_.combine(operation, a, b); }
  Node window(Window window, Node x, int length) override { return bars_.window(window, x, length); }
  Node filter(Node x, const std::vector<double>& weights) override { return bars_.filter(x, weights); }
  Node smooth(Node x, int length, double pace) override { return bars_.smooth(x, length, pace); }
  Node lag(Node x, int bars) override { return bars_.lag(x, bars); }
  Node skip(Node x, int count) override { return bars_.skip(x, count); }
  Node from_zero(Node x) override { return bars_.from_zero(x); }
  Calculus& timeframe(int frame) override { return timeframes_[frame]; }
  Node from_timeframe(int frame, Node x, bool closed) override {
    return timeframes_[frame].on_bars(x, closed);
  }

  SeriesGraph& bars() { return bars_; }

  /// The bytes that a tile takes whatever its length, and the bytes that each of its runs adds.
  [[nodiscard]] std::size_t fixed_bytes() const;
  [[nodiscard]] std::size_t run_bytes() const;

  [[nodiscard]] std::vector<SeriesPlan> schedule(int runs) const;

 private:
  const Feed& feed_;
  SeriesGraph bars_;
  std::deque<Timeframe> timeframes_;
};

/// The closed candles that the bars of a tile read, as runs of candles.
Tile candles_read(const Axis& candles, int bars, const Tile& tile);

}  // namespace headroom::backtest

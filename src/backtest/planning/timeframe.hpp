// A higher timeframe in its collapsed form. A series on the closed candles followed by the unfinished one is
// kept as
//
//     weight * (a series of the bars) + (a series of the candles, at the last closed one)
//
// Linear steps only change the weight and the second part, so however many of them an indicator takes, each
// bar costs one product and one gather.
#pragma once

#include <optional>
#include <vector>

#include "backtest/planning/series_graph.hpp"

namespace headroom::backtest {

class Timeframe final : public Calculus {
 public:
  /// `starts` has the first bar of each candle.
  Timeframe(SeriesGraph& bars, int frame, const std::vector<int>& starts)
      : bars_(bars), frame_(frame), starts_(starts), candles_(static_cast<int>(starts.size())) {}

  Node column(Column column) override;
  Node constant(double value) override;
  Node sum(const std::vector<Weighted>& terms) override;
  Node combine(Operation operation, Node a, Node b) override;
  Node window(Window window, Node x, int length) override;
  Node filter(Node x, const std::vector<double>& weights) override;
  Node smooth(Node x, int length, double pace) override;
  Node lag(Node x, int bars) override;
  Node skip(Node x, int count) override;
  Node from_zero(Node x) override;

  /// Returns x as a series of the bars.
  Node on_bars(Node x, bool closed);

  [[nodiscard]] const SeriesGraph& candles() const { return candles_; }

 private:
  struct Live {
    Weighted now;
    std::optional<Node> past;
  };

  struct Forms {
    Node closed;
    Live live;
  };

  [[nodiscard]] Forms forms_of(Node x) const { return forms_[static_cast<std::size_t>(x)]; }
  [[nodiscard]] int first_bar(int candle) const;
  Node add(Node closed, const Live& live);
  Node flatten(const Live& live);
  Live only_past(Node past);
  Live mix(double weight, const Live& live, Weighted past);
  Live live_window(Window window, const Forms& x, int length);

  SeriesGraph& bars_;
  int frame_;
  const std::vector<int>& starts_;
  SeriesGraph candles_;
  std::vector<Forms> forms_;
};

}  // namespace headroom::backtest

// The series operations by their definitions: bar by bar, every window summed afresh, NaN where undefined.
// On a higher timeframe each bar rewrites the unfinished candle and computes everything on it again.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include "backtest/market/feed.hpp"
#include "backtest/rules/calculus.hpp"

namespace headroom::backtest {

/// What the reference gives for a figure that is not defined.
constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();

class ReferenceSeries final : public BarCalculus {
 public:
  /// `starts` is null for the bars. For a higher timeframe it holds the first bar of each candle.
  ReferenceSeries(const PricesView& prices, const Feed& feed, const std::vector<int>* starts = nullptr);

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
  Calculus& timeframe(int frame) override { return *timeframes_[frame]; }
  Node from_timeframe(int frame, Node x, bool closed) override;

  /// Takes in the next bar.
  void advance();

  [[nodiscard]] double latest(Node x) const { return steps_[static_cast<std::size_t>(x)]->ago(0); }

 private:
  struct Step {
    std::function<double()> compute;
    std::int64_t first = 0;  ///< The row at which it starts.
    std::size_t kept = 1;
    std::vector<double> values;

    [[nodiscard]] double ago(std::size_t rows) const;
    /// The last `count` values, or null.
    [[nodiscard]] const double* last(std::size_t count) const;
  };

  Node add(std::int64_t first, std::function<double()> compute);
  /// Starts at 0, and becomes next(itself, value) at each defined value.
  const Step* accumulate(const Step* from, const auto& next);
  /// Returns the step of `x`, and makes it keep its last `rows` values.
  const Step* source(Node x, std::size_t rows = 1);

  PricesView prices_;
  const Feed* feed_;
  const std::vector<int>* starts_;
  std::vector<std::unique_ptr<ReferenceSeries>> timeframes_;
  std::vector<std::unique_ptr<Step>> steps_;
  int bar_ = -1;
  int row_ = -1;
  bool opens_row_ = false;
};

}  // namespace headroom::backtest

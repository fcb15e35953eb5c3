// The series operations by their definitions, bar by bar and NaN where undefined. On a higher timeframe each
// bar rewrites the unfinished candle and computes everything on it again.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "backtest/market/feed.hpp"
#include "backtest/reference/windows.hpp"
#include "backtest/rules/calculus.hpp"

namespace headroom::backtest {

enum class Summing : std::uint8_t { kInBatches, kAfresh };

class ReferenceSeries final : public BarCalculus {
 public:
  /// `starts` is null for the bars. For a higher timeframe it holds the first bar of each candle.
  ReferenceSeries(const PricesView& prices, const Feed& feed, Summing summing,
                  const std::vector<int>* starts = nullptr);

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

  static constexpr int kBarsAtOnce = 512;

  /// Takes in the next bars, and returns how many.
  int advance();

  /// The values on those bars.
  [[nodiscard]] const double* latest(Node x) const {
    return steps_[static_cast<std::size_t>(x)]->values.data();
  }

 private:
  struct Step {
    std::function<void(double* values)> compute;
    std::int64_t first = 0;  ///< The row at which it starts.
    std::array<double, kBarsAtOnce> values;
  };

  [[nodiscard]] std::int64_t first_of(Node x) const { return steps_[static_cast<std::size_t>(x)]->first; }

  Node add_step(std::int64_t first, std::function<void(double* values)> compute);

  /// Calls value_at(i) for each of the latest bars in turn.
  Node add(std::int64_t first, auto value_at);

  /// Feeds `x` to one of windows.hpp, or its like, which has no value for the first `delay` rows.
  Node follow(Node x, std::int64_t delay, auto window);

  PricesView prices_;
  const Feed* feed_;
  Summing summing_;
  const std::vector<int>* starts_;
  std::vector<std::unique_ptr<ReferenceSeries>> timeframes_;
  std::vector<std::unique_ptr<Step>> steps_;
  int first_bar_ = 0;
  int count_ = 0;
  int last_row_ = -1;
  std::array<int, kBarsAtOnce> rows_{};
  std::array<bool, kBarsAtOnce> opens_row_{};
};

}  // namespace headroom::backtest

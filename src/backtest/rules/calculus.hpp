// The operations on series that rules and indicators use. The planner implements them as kernel work, and the
// reference as plain arithmetic.
#pragma once

#include <vector>

#include "backtest/signals/primitives.hpp"

namespace headroom::backtest {

/// A handle to a series, valid only in the Calculus that returned it.
enum class Node : int {};

struct Weighted {
  double weight;
  Node node;
};

class Calculus {
 public:
  virtual ~Calculus() = default;

  virtual Node column(Column column) = 0;
  virtual Node constant(double value) = 0;
  /// A weighted sum of up to kMostTerms series.
  virtual Node sum(const std::vector<Weighted>& terms) = 0;
  virtual Node combine(Operation operation, Node a, Node b) = 0;
  virtual Node window(Window window, Node x, int length) = 0;
  /// The sum of the last values times these weights, the newest first.
  virtual Node filter(Node x, const std::vector<double>& weights) = 0;
  /// Starts from the mean of the first `length` values, then moves towards each by `pace` of the way. It
  /// skips undefined ones.
  virtual Node smooth(Node x, int length, double pace) = 0;
  virtual Node lag(Node x, int bars) = 0;
  /// Returns x with its first `count` defined values made undefined.
  virtual Node skip(Node x, int count) = 0;
  /// Returns x, with 0 before it starts.
  virtual Node from_zero(Node x) = 0;
};

/// 1 where x is above 0, and else 0.
inline Node is_positive(Calculus& on, Node x) {
  return on.combine(Operation::kShare, on.combine(Operation::kLarger, x, on.constant(0)), on.constant(0));
}

/// The operations on the bars themselves, which can also read higher timeframes.
class BarCalculus : public Calculus {
 public:
  virtual Calculus& timeframe(int frame) = 0;
  /// A series of that timeframe at each bar: with the unfinished candle, or as of the last closed one.
  virtual Node from_timeframe(int frame, Node x, bool closed) = 0;
};

}  // namespace headroom::backtest

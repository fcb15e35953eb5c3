// What rules and indicators are written in. The planner implements it as work for the kernels, and the
// reference as plain arithmetic.
#pragma once

#include <vector>

#include "backtest/signals/primitives.hpp"

namespace headroom::backtest {

/// A series, as the calculus that made it numbers it.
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
  /// Of up to kMostTerms.
  virtual Node sum(const std::vector<Weighted>& terms) = 0;
  virtual Node combine(Operation operation, Node a, Node b) = 0;
  virtual Node window(Window window, Node x, int length) = 0;
  /// The sum of the last values times these weights, the newest first.
  virtual Node filter(Node x, const std::vector<double>& weights) = 0;
  /// Starts from the mean of the first `length` values, then moves towards each by `pace` of the way. It
  /// skips undefined ones.
  virtual Node smooth(Node x, int length, double pace) = 0;
  virtual Node lag(Node x, int bars) = 0;
  /// The same without its first values.
  virtual Node skip(Node x, int count) = 0;
};

/// The calculus of the bars themselves, which can look at higher timeframes.
class BarCalculus : public Calculus {
 public:
  virtual Calculus& timeframe(int frame) = 0;
  /// A series of that timeframe at each bar: with the unfinished candle, or as of the last closed one.
  virtual Node from_timeframe(int frame, Node x, bool closed) = 0;
};

}  // namespace headroom::backtest

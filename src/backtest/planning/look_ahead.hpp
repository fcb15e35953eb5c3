// Gives a grid's plans in order, and makes the next ones on other threads while a GPU works.
#pragma once

#include <deque>
#include <future>

#include "backtest/planning/planner.hpp"

namespace headroom::backtest {

class LookAhead {
 public:
  LookAhead(const Job& job, const Capacity& capacity, int threads);

  /// Some rows must be left.
  Plan next();

 private:
  void start_more();

  const Job& job_;
  Capacity capacity_;
  std::size_t depth_;
  std::size_t taken_rows_ = 0;
  std::size_t started_rows_ = 0;  ///< If no batch under way ends early for lack of memory.
  std::deque<std::future<Plan>> started_;
};

}  // namespace headroom::backtest

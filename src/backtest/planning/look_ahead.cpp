#include "backtest/planning/look_ahead.hpp"

#include <algorithm>

namespace headroom::backtest {

LookAhead::LookAhead(const Job& job, const Capacity& capacity, int threads)
    : job_(job), capacity_(capacity), depth_(capacity.plans_ahead ? std::clamp(threads / 3, 1, 5) : 0) {}

Plan LookAhead::next() {
  const std::size_t most = most_rows(job_, taken_rows_, capacity_);
  Plan plan;
  if (started_.empty()) {
    started_rows_ = taken_rows_ + most;
    if (depth_ > 1) start_more();
    plan = plan_batch(job_, taken_rows_, capacity_);
  } else {
    plan = started_.front().get();
    started_.pop_front();
  }
  taken_rows_ += plan.rows();
  if (plan.rows() < most) {  // The later ones start on the wrong rows, and so would any further guess.
    started_.clear();
    started_rows_ = taken_rows_;
    depth_ = std::min<std::size_t>(depth_, 1);
  }
  start_more();
  return plan;
}

void LookAhead::start_more() {
  while (started_.size() < depth_ && started_rows_ < job_.grid().size()) {
    started_.push_back(std::async(
        std::launch::async, [this, first = started_rows_] { return plan_batch(job_, first, capacity_); }));
    started_rows_ += most_rows(job_, started_rows_, capacity_);
  }
}

}  // namespace headroom::backtest

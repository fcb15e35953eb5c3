#include "backtest/split/scheduler.hpp"

#include "backtest/planning/planner.hpp"

namespace headroom::backtest {

Task Scheduler::next() {
  std::unique_lock lock(mutex_);
  if (left_.size() == 0) return {};
  if (!capacity_) {
    // A task ends at a multiple of the length, so that it splits no thread's part.
    const Range rows{left_.first, std::min(left_.end, round_up(left_.first + 1, most_rows_))};
    left_.first = rows.end;
    return {rows};
  }
  // A batch ends where it is full, so only planning the earlier ones tells where this one starts.
  std::optional<Plan> plan;
  while (batch_.end <= left_.first) {
    plan = plan_batch(job_, batch_.end, *capacity_);
    batch_ = {batch_.end, batch_.end + plan->rows()};
    shape_ = plan->accounts.shape;
  }
  const std::size_t rest = batch_.within(left_).size();
  const Range rows{left_.first, left_.first + ceil_div(rest, ceil_div(rest, most_rows_))};
  left_.first = rows.end;
  if (rows.size() == batch_.size()) return {rows, std::move(plan)};
  const TileShape shape = shape_;
  lock.unlock();
  return {rows, plan_slice(job_, rows, shape)};
}

}  // namespace headroom::backtest

// Cuts a range of rows into tasks, along the batches of a plain sweep.
#pragma once

#include <mutex>
#include <optional>

#include "backtest/kernels.hpp"
#include "backtest/split/slice.hpp"

namespace headroom::backtest {

struct Task {
  Range rows;
  std::optional<Plan> plan;  ///< Empty if the rows go to run_apart, which plans them itself.
};

class Scheduler {
 public:
  /// Without a capacity the tasks have no plans, and are for run_apart.
  Scheduler(const Job& job, Range range, std::size_t most_rows, std::optional<Capacity> capacity)
      : job_(job), left_(range), most_rows_(most_rows), capacity_(capacity) {}

  /// Any thread may call it. Tasks come in the order of their rows, and are empty once none is left.
  Task next();

 private:
  const Job& job_;
  Range left_;
  std::size_t most_rows_;
  std::optional<Capacity> capacity_;
  Range batch_;
  TileShape shape_;
  std::mutex mutex_;
};

}  // namespace headroom::backtest

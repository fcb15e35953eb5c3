// Cuts a range of rows into tasks, along the batches of a plain sweep.
#pragma once

#include <mutex>
#include <optional>

#include "backtest/kernels.hpp"
#include "backtest/split/slice.hpp"

namespace headroom::backtest {

struct Deal {
  Range rows;
  std::optional<Plan> plan;  ///< None for rows that run apart.
};

class Dealer {
 public:
  /// Without a capacity the rows run apart.
  Dealer(const Job& job, Range range, std::size_t most_rows, std::optional<Capacity> capacity)
      : job_(job), left_(range), most_rows_(most_rows), capacity_(capacity) {}

  /// In the order of the rows, to any thread. No rows once all are dealt.
  Deal next();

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

// Runs a range of the grid on one or several devices, each with a thread of its own.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backtest/split/slice.hpp"
#include "headroom/cluster.hpp"
#include "runtime/execution.hpp"

namespace headroom::backtest {

class WorkerPool {
 public:
  using Take = std::function<void(const Piece&)>;

  /// Throws InputError for a spread that contradicts the options, and MachineError for a missing GPU.
  WorkerPool(const Job& job, const SweepOptions& options, const Spread& spread);

  /// `take` gets the pieces in their order. It and `progress` are called on this thread. If a GPU that
  /// `auto` chose fails, the CPU computes the rest, and is the pool's device from then on.
  void run(Range range, const Progress& progress, const Take& take);

  [[nodiscard]] Device device() const { return workers_.front().device; }
  [[nodiscard]] const std::string& device_reason() const { return workers_.front().reason; }

 private:
  [[nodiscard]] std::size_t piece_rows(Range range) const;
  void run_workers(Range range, const Progress& progress, const Take& take) const;

  const Job& job_;
  std::vector<Execution> workers_;
  bool saves_;
};

}  // namespace headroom::backtest

// What a sweep costs on each device.
#pragma once

#include <algorithm>

#include "runtime/cost/cost_model.hpp"

namespace headroom::backtest {

class Job;

extern const CostModel kCostModel;

/// Along a single parameter, a CPU thread takes this many combinations at once.
inline constexpr double kRowsOfATask = 8;

/// The walks that a sweep gives an SM where it can. That is six times what one holds, since a combination
/// that trades often would otherwise run on long after the rest.
inline constexpr int kWalksOfAnSm = 3840;

struct SweepSize {
  double bars = 0;
  double values = 0;  ///< The values of all parameters together. Each needs series of its own.
  double combinations = 0;
  double tasks = 0;
};

/// Cost terms: bars, values times bars, and combinations times bars.
Work sweep_work(const SweepSize& size);
Work work_of(const Job& job);

/// The most that a GPU gives to a tile, or to a pool's returns.
inline std::size_t tile_bytes_of(std::size_t gpu_bytes) {
  return std::min(std::size_t{2} << 30U, gpu_bytes / 10);
}

/// How many sweeps of that many combination-bars it takes to fill a GPU, within half of its memory.
int side_by_side_jobs(double size, std::size_t gpu_bytes);

/// How many combinations cost a GPU extra. Too few to fill it, they split the bars and take further passes.
double underfilling(double combinations, int sm_count);

}  // namespace headroom::backtest

// The trade walk of walk.hpp. A thread owns one piece of one combination. Its neighbours have similar
// lengths and so trade on nearly the same bars, which keeps a warp together and its loads in few lines.
#include "backtest/cuda/each.cuh"
#include "backtest/cuda/launchers.hpp"

namespace headroom::backtest::gpu {
namespace {

/// A block owns a table, and a thread one step of it.
__global__ void tabulate_runs(Market market, Tile tile, Extremes* extremes) {
  for (int level = 0; level < kExtremeLevels; ++level) {
    tabulate_extremes(extremes, market, tile, static_cast<int>(blockIdx.x), level,
                      static_cast<int>(threadIdx.x));
    __syncthreads();
  }
}

struct OpenHistory {
  static constexpr int kResidentBlocks = 8;
  Stretch* histories;
  __device__ void operator()(int combination) const { histories[combination] = Stretch::opening(); }
};

struct Survey {
  static constexpr int kResidentBlocks = 5;
  TileWalk walk;
  __device__ void operator()(int task) const { walk.survey(task); }
};

struct OpenPiece {
  static constexpr int kResidentBlocks = 5;
  TileWalk walk;
  __device__ void operator()(int task) const { walk.open_piece(task); }
};

struct Walk {
  static constexpr int kResidentBlocks = 5;
  TileWalk walk;
  __device__ void operator()(int task) const {
    walk.walk(task % walk.combination_count, task / walk.combination_count);
  }
};

struct WalkWithStops {
  static constexpr int kResidentBlocks = 4;
  TileWalk walk;
  Watch* watches;
  __device__ void operator()(int combination) const { walk_with_stops(walk, combination, watches); }
};

struct JoinGroup {
  static constexpr int kResidentBlocks = 1;
  TileWalk walk;
  __device__ void operator()(int task) const { walk.join_group(task); }
};

struct Join {
  static constexpr int kResidentBlocks = 1;
  TileWalk walk;
  __device__ void operator()(int combination) const { walk.join(combination); }
};

struct Summarize {
  static constexpr int kResidentBlocks = 4;
  const Stretch* histories;
  Market market;
  Metrics* rows;
  __device__ void operator()(int combination) const {
    rows[combination] = metrics_of(histories[combination], market);
  }
};

}  // namespace

void open_histories(const GpuQueue& queue, std::span<Stretch> histories) {
  launch_each(queue, histories.size(), OpenHistory{histories.data()});
}

void tabulate_tile(const GpuQueue& queue, const Market& market, const Tile& tile, int tables,
                   Extremes* extremes) {
  tabulate_runs<<<tables, kRunBars, 0, cuda::stream_of(queue)>>>(market, tile, extremes);
  cuda::check_launch("tabulating extremes");
}

void walk_tile(const GpuQueue& queue, const TileWalk& walk) {
  if (walk.is_split()) {
    launch_each(queue, walk.task_count(), Survey{walk});
    launch_each(queue, walk.task_count(), OpenPiece{walk});
  }
  launch_each(queue, walk.task_count(), Walk{walk});
  if (!walk.is_split()) return;
  launch_each(queue, walk.group_task_count(), JoinGroup{walk});
  launch_each(queue, walk.combination_count, Join{walk});
}

void walk_tile_with_stops(const GpuQueue& queue, const TileWalk& walk, Watch* watches) {
  launch_each(queue, walk.combination_count, WalkWithStops{walk, watches});
}

void compute_metrics(const GpuQueue& queue, std::span<const Stretch> histories, const Market& market,
                     Metrics* rows) {
  launch_each(queue, histories.size(),
              Summarize{.histories = histories.data(), .market = market, .rows = rows});
}

}  // namespace headroom::backtest::gpu

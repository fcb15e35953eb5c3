// The gates of logic.hpp. A thread owns one run of one combination.
#include "backtest/cuda/each.cuh"
#include "backtest/cuda/launchers.hpp"

namespace headroom::backtest::gpu {
namespace {

constexpr int kTogether = kBlockSide;

struct CarryWord {
  static constexpr int kResidentBlocks = 8;
  TileLogic logic;
  __device__ void operator()(int plane) const { logic.carry(plane); }
};

struct Evaluate {
  static constexpr int kResidentBlocks = 8;
  TileLogic logic;
  int combinations;

  // A few combinations share their rows of planes, in which the runs follow each other.
  __device__ void operator()(int task) const {
    const int group = task / kTogether / logic.tile.runs;
    const int combination = group * kTogether + task % kTogether;
    if (combination < combinations) logic.evaluate(combination, task / kTogether % logic.tile.runs);
  }
};

}  // namespace

void carry_planes(const GpuQueue& queue, const TileLogic& logic) {
  launch_each(queue, logic.compared_planes, CarryWord{logic});
}

void evaluate_rules(const GpuQueue& queue, const TileLogic& logic, std::size_t combinations) {
  launch_each(queue, round_up(combinations, kTogether) * logic.tile.runs,
              Evaluate{logic, static_cast<int>(combinations)});
}

}  // namespace headroom::backtest::gpu

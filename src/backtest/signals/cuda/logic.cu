// Runs the stack machine of logic.hpp, which joins comparisons by bitwise and, or and not. A thread owns one
// run (four words of 64 bars) of one combination, in thread blocks of up to 128.
#include "backtest/cuda/each.cuh"
#include "backtest/signals/cuda/launchers.hpp"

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

  // Four neighbouring combinations share a row of planes, so they go to neighbouring threads.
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

void run_gates(const GpuQueue& queue, const TileLogic& logic, std::size_t combinations) {
  launch_each(queue, round_up(combinations, kTogether) * logic.tile.runs,
              Evaluate{logic, static_cast<int>(combinations)});
}

}  // namespace headroom::backtest::gpu

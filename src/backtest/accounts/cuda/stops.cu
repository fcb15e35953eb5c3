// The walk with stops of stop_tiles.hpp. A thread owns one account over a tile, or over one piece of it, and
// the warp lanes take neighbouring combinations. Thread blocks have up to 128 threads.
#include "backtest/accounts/cuda/stops.hpp"
#include "backtest/cuda/each.cuh"

namespace headroom::backtest::gpu {
namespace {

enum class Pass : std::uint8_t { kWhole, kGuess, kWalk, kJoin };

template <bool kHasStake, Pass kPass>
struct WalkWithStops {
  static constexpr int kResidentBlocks = kPass == Pass::kJoin ? 1 : kHasStake ? 3 : 4;
  TileWalk walk;
  StopBuffers buffers;
  __device__ void operator()(int task) const {
    const StopTiles<kHasStake> tiles(walk, buffers);
    if constexpr (kPass == Pass::kWhole) tiles.walk_whole(task);
    if constexpr (kPass == Pass::kGuess) tiles.guess(task);
    if constexpr (kPass == Pass::kWalk) tiles.walk(task);
    if constexpr (kPass == Pass::kJoin) tiles.join(task);
  }
};

template <bool kHasStake>
void launch(const GpuQueue& queue, const TileWalk& walk, const StopBuffers& buffers) {
  if (!walk.is_split())
    return launch_each(queue, walk.combination_count, WalkWithStops<kHasStake, Pass::kWhole>{walk, buffers});
  launch_each(queue, walk.task_count(), WalkWithStops<kHasStake, Pass::kGuess>{walk, buffers});
  launch_each(queue, walk.task_count(), WalkWithStops<kHasStake, Pass::kWalk>{walk, buffers});
  launch_each(queue, walk.combination_count, WalkWithStops<kHasStake, Pass::kJoin>{walk, buffers});
}

}  // namespace

void walk_with_stops(const GpuQueue& queue, const TileWalk& walk, const StopBuffers& buffers) {
  (buffers.sizings == nullptr ? launch<false> : launch<true>)(queue, walk, buffers);
}

}  // namespace headroom::backtest::gpu

#pragma once

#include "backtest/accounts/stop_tiles.hpp"

namespace headroom::backtest::gpu {

/// Every pointer is to GPU memory, and the queue's device must be current.
void walk_with_stops(const GpuQueue& queue, const TileWalk& walk, const StopBuffers& buffers);

}  // namespace headroom::backtest::gpu

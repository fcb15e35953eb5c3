// What a launch of the Hopper kernel is given.
#pragma once

#include <cuda.h>

#include "attention/forward/job.hpp"
#include "attention/forward/row_schedule.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::attention::sm90 {

inline constexpr int kLargestDim = 128;
inline constexpr int kTileRows = 128;
inline constexpr int kGroupRows = 64;  ///< Of a warpgroup.
inline constexpr int kWarpRows = 16;
inline constexpr int kBoxColumns = 64;  ///< 128 bytes, the widest swizzle.
inline constexpr int kCounters = 1 << 16;

struct Task {
  CUtensorMap q;
  CUtensorMap k;
  CUtensorMap v;
  CUtensorMap out;
  Job job;
  WorkOrder order;
  /// Row r of a tile is head r % 2^pack_shift of token r / 2^pack_shift: heads that share their keys share a
  /// tile.
  int pack_shift = 0;
  /// Which of the kernel's counters deals out the work. At kCounters there is none left, and the SMs take
  /// turns.
  int counter = 0;
};

Task make_task(const Job& job, const GpuQueue& queue);

}  // namespace headroom::attention::sm90

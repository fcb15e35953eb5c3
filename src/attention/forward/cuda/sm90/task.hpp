// What a launch of the Hopper kernel is given.
#pragma once

#include <cuda.h>

#include "attention/forward/cuda/launch.hpp"

namespace headroom::attention::sm90 {

using namespace gpu;

inline constexpr int kGroupRows = 64;   ///< Of a warpgroup.
inline constexpr int kBoxColumns = 64;  ///< 128 bytes, the widest swizzle.
inline constexpr int kCounters = 1 << 16;

struct Task {
  CUtensorMap q;  ///< [entries, tokens, key heads, heads of a group, dim]
  CUtensorMap k;  ///< [entries, tokens, key heads, dim]
  CUtensorMap v;
  Launch launch;
  int box_keys = 0;           ///< A whole block, unless the keys are paged.
  bool streams_keys = false;  ///< No other tile reads them.
  int counter = 0;
};

/// Whether TMA can load the job's tensors.
bool can_be_mapped(const Job& job);

bool can_be_mapped(const Heads& view);

/// As [entries, tokens, heads, dim], in boxes of so many tokens.
CUtensorMap map_of_tokens(const Heads& view, int box_tokens);

/// Which of a kernel's counters deals out its work. At kCounters there is none, and the SMs take turns.
int counter_for(int work_items, const GpuQueue& queue);

Task make_task(const Launch& launch, int block_keys, const GpuQueue& queue);

}  // namespace headroom::attention::sm90

// What the CPU's signal and account kernels share.
#pragma once

#include "runtime/memory/host_memory.hpp"

namespace headroom::backtest {

/// Keeps the buffer of the last batch where it is large enough.
template <class T>
void make_room(HostBuffer<T>& buffer, std::size_t size) {
  if (size <= buffer.size()) return;
  buffer = {};
  buffer = HostBuffer<T>(size, "a tile of the sweep");
}

/// Calls task(i) for each i below `count`. A thread takes `chunk` of them at a time.
void parallel_for(int threads, int count, const auto& task, int chunk = 1) {
  if (threads == 1 || count <= chunk) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
#pragma omp parallel for schedule(dynamic, chunk) num_threads(threads)
  for (int i = 0; i < count; ++i) task(i);
}

inline constexpr int kCombinationsOfATask = 8;

}  // namespace headroom::backtest

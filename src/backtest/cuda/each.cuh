// Runs a function object once for each index, a thread each.
#pragma once

#include <cstddef>

#include "base/host_device.hpp"
#include "runtime/cuda/calls.hpp"

namespace headroom::backtest::gpu {

inline constexpr int kEachThreads = 128;

template <class Task>
__global__ void __launch_bounds__(kEachThreads, Task::kResidentBlocks)
    each_index(const __grid_constant__ Task task, int count) {
  const int index = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (index < count) task(index);
}

/// With few tasks the thread blocks are smaller, so that they spread over more SMs.
template <class Task>
void launch_each(const GpuQueue& queue, std::size_t count, const Task& task) {
  const int tasks = static_cast<int>(count);
  if (tasks == 0) return;
  const int threads = tasks < queue.sm_count * kEachThreads ? kEachThreads / 4 : kEachThreads;
  each_index<<<ceil_div(tasks, threads), threads, 0, cuda::stream_of(queue)>>>(task, tasks);
  cuda::check_launch("a sweep kernel");
}

}  // namespace headroom::backtest::gpu

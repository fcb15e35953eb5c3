// Partial pivoting inside one thread-block cluster, on Hopper.
#pragma once

#include "linear/dense/blocking.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::linear::gpu {

/// Whether the device runs the strips, which takes a build with code for sm_90 or sm_90a.
bool has_strip_kernels(int device);

/// The blocks in the largest cluster that the queue can run, or 0.
int strip_cluster_blocks(const GpuQueue& queue);

/// Eliminates the strip that starts at (first, first) of a panel. The row swaps reach the whole panel and
/// `origins`; the update reaches the rest of the strip's tile.
template <class T>
void factor_strip(const GpuQueue& queue, int cluster_blocks, StripShape shape, Rows<T> panel, int first,
                  int* origins);

}  // namespace headroom::linear::gpu

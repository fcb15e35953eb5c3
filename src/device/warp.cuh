// A warp and its lanes. A quad is four neighbouring lanes, which share a row of an MMA accumulator.
#pragma once

#include "device/warp.hpp"

namespace headroom::device {

inline constexpr unsigned kFullMask = ~0U;

/// Both take the block to be one-dimensional.
__device__ inline int lane_id() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int warp_id() { return static_cast<int>(threadIdx.x / kWarpSize); }

__device__ inline bool any_lane(bool condition) {
  return __any_sync(kFullMask, static_cast<int>(condition)) != 0;
}

__device__ inline float quad_max(float value) {
  value = fmaxf(value, __shfl_xor_sync(kFullMask, value, 1));
  return fmaxf(value, __shfl_xor_sync(kFullMask, value, 2));
}

__device__ inline float quad_sum(float value) {
  value += __shfl_xor_sync(kFullMask, value, 1);
  return value + __shfl_xor_sync(kFullMask, value, 2);
}

}  // namespace headroom::device

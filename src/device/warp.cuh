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

__device__ inline float warp_max(float value) {
  for (int distance = 1; distance < kWarpSize; distance *= 2)
    value = fmaxf(value, __shfl_xor_sync(kFullMask, value, distance));
  return value;
}

__device__ inline float warp_sum(float value) {
  for (int distance = 1; distance < kWarpSize; distance *= 2)
    value += __shfl_xor_sync(kFullMask, value, distance);
  return value;
}

/// Lane i of a quad gets word i of each of the four lanes.
__device__ __forceinline__ uint4 quad_transpose(uint4 words) {
  const auto trade = [](unsigned& low, unsigned& high, int distance) {
    const bool is_upper = (lane_id() & distance) != 0;
    const unsigned got = __shfl_xor_sync(kFullMask, is_upper ? low : high, distance);
    low = is_upper ? got : low;
    high = is_upper ? high : got;
  };
  trade(words.x, words.y, 1);
  trade(words.z, words.w, 1);
  trade(words.x, words.z, 2);
  trade(words.y, words.w, 2);
  return words;
}

}  // namespace headroom::device

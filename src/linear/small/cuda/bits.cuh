#pragma once

#include "device/warp.cuh"
#include "linear/small/cuda/launch.hpp"

namespace headroom::linear::small {

using device::kFullMask;
using device::kWarpSize;

/// They are ordered as the magnitudes are, with NaN above all.
__device__ inline Bits bits_of(double value) {
  return static_cast<Bits>(__double_as_longlong(value)) & ~Bits{0} >> 1;
}

__device__ inline double magnitude_of(Bits bits) {
  return __longlong_as_double(static_cast<long long>(bits));
}

__device__ inline bool is_zero_or_between(double value, double least, double most) {
  return value == 0 || (fabs(value) >= least && fabs(value) <= most);
}

__device__ inline void leave_to_the_driver(Results results, Index system) {
  results.left[1 + atomicAdd(results.left, Bits{1})] = system;
  if (results.outcomes != nullptr) results.outcomes[system] = {};
}

}  // namespace headroom::linear::small

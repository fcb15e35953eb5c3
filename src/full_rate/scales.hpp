// The powers of two that make FP16 sums safe, and when such a sum cannot be trusted.
#pragma once

#include <cmath>

#include "base/host_device.hpp"

namespace headroom::full_rate {

/// A scaled row's 2-norm is below this. By Cauchy and Schwarz no partial sum then passes 2^15, which leaves
/// half of FP16's range to the rounding.
inline constexpr float kLargestNorm = 181;

struct alignas(8) RowScale {
  float factor;  ///< What undoes the scaling. It is 0 for a row of zeros, and NaN for one with a NaN.
  float lost;    ///< A bound on the 2-norm of what the scaled row lost in FP16's subnormal range.
};

/// What to multiply a row by before it is squared, where its plain sum of squares has left FP32's range.
HEADROOM_HOST_DEVICE inline int rescuing_exponent(float squares) {
  return squares < 0x1p-100F ? 80 : (squares > 0x1p120F ? -80 : 0);
}

/// Scaling by 2 to this power brings the norm just under the largest. The squares are of the row times
/// 2^rescue.
HEADROOM_HOST_DEVICE inline int scaling_exponent(float squares, int rescue) {
  if (!(squares > 0 && squares < HUGE_VALF)) return 0;
  const int exponent = std::ilogb(kLargestNorm / std::sqrt(squares)) + rescue;
  return exponent < -127 ? -127 : (exponent > 126 ? 126 : exponent);
}

/// Each of `small_entries` lost less than FP16's smallest number.
HEADROOM_HOST_DEVICE inline RowScale scale_of(float squares, int exponent, float small_entries) {
  return {squares > 0 ? std::ldexp(1.0F, -exponent) : squares, std::sqrt(small_entries) * 0x1p-24F};
}

/// A scaled sum below this is subnormal, or what the two rows lost may be a sixteenth of it.
HEADROOM_HOST_DEVICE inline float least_trusted_sum(float lost) {
  return 0x1p-14F + 16 * kLargestNorm * lost;
}

}  // namespace headroom::full_rate

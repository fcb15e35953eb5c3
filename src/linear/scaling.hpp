// Every scale is a power of two, so scaling rounds nothing.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "base/host_device.hpp"

namespace headroom::linear {

/// value * row * column, with no overflow or underflow on the way to a result that is in range.
HEADROOM_HOST_DEVICE constexpr double scaled(double value, double row, double column) {
  const double both = row * column;
  return both >= DBL_MIN && both <= DBL_MAX ? value * both : value * row * column;
}

/// As ilogb, for a normal number. A call of libm for each row would keep a GPU waiting.
inline int binary_exponent(double normal) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(std::abs(normal)) >> (DBL_MANT_DIG - 1)) -
         (DBL_MAX_EXP - 1);
}

/// The scale that brings a magnitude into [size / 2, size), or as near as a scale with a finite reciprocal
/// can.
inline double scale_to(double size, double magnitude) {
  constexpr int kWidestExponent = 1022;
  int exponent = binary_exponent(magnitude) + 1;
  if (!std::isnormal(magnitude)) std::frexp(magnitude, &exponent);
  const int power = std::clamp(binary_exponent(size) - exponent, -kWidestExponent, kWidestExponent);
  return std::bit_cast<double>(static_cast<std::uint64_t>(power + DBL_MAX_EXP - 1) << (DBL_MANT_DIG - 1));
}

inline double unit_scale(double magnitude) { return scale_to(1, magnitude); }

inline std::vector<double> unit_scales(std::vector<double> magnitudes) {
  std::ranges::transform(magnitudes, magnitudes.begin(), unit_scale);
  return magnitudes;
}

/// Columns whose sizes are close to each other, once the rows are scaled, are left as they are.
inline bool columns_need_scaling(std::span<const double> maxima) {
  return std::ranges::min(maxima) < 1.0 / 16;
}

}  // namespace headroom::linear

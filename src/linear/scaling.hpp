// Every scale is a power of two, so scaling rounds nothing.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <span>
#include <vector>

#include "base/host_device.hpp"

namespace headroom::linear {

/// value * row * column, with no overflow or underflow on the way to a result that is in range.
HEADROOM_HOST_DEVICE constexpr double scaled(double value, double row, double column) {
  const double both = row * column;
  return both >= DBL_MIN && both <= DBL_MAX ? value * both : value * row * column;
}

/// The scale that brings a magnitude into [size / 2, size), or as near as a scale with a finite reciprocal
/// can.
inline double scale_to(double size, double magnitude) {
  constexpr int kWidestExponent = 1022;
  int exponent = 0;
  std::frexp(magnitude, &exponent);
  return std::ldexp(1.0, std::clamp(std::ilogb(size) - exponent, -kWidestExponent, kWidestExponent));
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

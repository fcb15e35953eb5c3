// The estimates work on single vectors on the host.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace headroom::linear {

using Vector = std::vector<double>;

/// Infinite if an entry is NaN.
inline double max_norm(const Vector& values) {
  double norm = 0;
  for (const double value : values) {
    norm = std::isnan(value) ? std::numeric_limits<double>::infinity() : std::max(norm, std::abs(value));
  }
  return norm;
}

Vector transform(Vector left, const Vector& right, auto operation) {
  std::ranges::transform(left, right, left.begin(), operation);
  return left;
}

}  // namespace headroom::linear

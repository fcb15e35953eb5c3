// The component-wise backward error of Oettli and Prager, |r| / (|A||x| + |b|), row by row. No scaling
// changes it, so it holds each equation to its own size.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/host_device.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

/// The error over some rows of one column. The default value stands for no rows.
struct ComponentwiseError {
  double largest = 0;
  /// The halvings that would bring every row to the aim. Where a true zero holds noise, a row's error stays
  /// near 1, and only this sum still shows the progress of the others.
  double missing_bits = 0;
  double least_size = HUGE_VAL;  ///< The smallest denominator.
};

constexpr Index kComponentwiseFields = sizeof(ComponentwiseError) / sizeof(double);

HEADROOM_HOST_DEVICE inline ComponentwiseError merged(ComponentwiseError left, ComponentwiseError right) {
  return {std::max(left.largest, right.largest), left.missing_bits + right.missing_bits,
          std::min(left.least_size, right.least_size)};
}

struct ComponentwiseRows {
  View residual;
  View b;
  Block sizes;   ///< |A||x|. It is overwritten with the residual of the rows above the aim, and zeros.
  int parts;     ///< A complex number counts as |re| + |im|, as in LAPACK.
  double floor;  ///< Added to each denominator, to allow for underflow.
  double aim;

  /// The error of the equation that starts at row i.
  [[nodiscard]] HEADROOM_HOST_DEVICE ComponentwiseError measure(Index i, Index k) const {
    double difference = 0;
    double size = 0;
    for (Index row = i; row < i + parts; ++row) {
      difference += std::fabs(residual(row, k));
      size += sizes(row, k) + std::fabs(b(row, k));
    }
    const double error = difference / (size + floor);
    for (Index row = i; row < i + parts; ++row) sizes(row, k) = error > aim ? residual(row, k) : 0;
    return {error, error > aim ? std::log2(error / aim) : 0, size};
  }
};

}  // namespace headroom::linear

// Double-double arithmetic: sums of products that carry their rounding errors along, for about twice FP64's
// precision.
#pragma once

#include <cmath>

#include "base/host_device.hpp"

namespace headroom::linear {

struct DoubleDouble {
  double high = 0;
  double low = 0;
};

HEADROOM_HOST_DEVICE inline DoubleDouble operator+(DoubleDouble left, DoubleDouble right) {
  const double sum = left.high + right.high;
  const double taken = sum - left.high;
  return {sum, (left.high - (sum - taken)) + (right.high - taken) + (left.low + right.low)};
}

HEADROOM_HOST_DEVICE inline DoubleDouble exact_product(double left, double right) {
#ifdef __CUDA_ARCH__
  const double product = __dmul_rn(left, right);  // Never fused into the sum that follows.
#else
  const double product = left * right;
#endif
  return {product, std::fma(left, right, -product)};
}

}  // namespace headroom::linear

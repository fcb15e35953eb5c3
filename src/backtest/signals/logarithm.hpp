// A logarithm with the same bits on every device, which the devices' own do not have.
#pragma once

#include <cmath>
#include <numbers>

#include "backtest/bits.hpp"

namespace headroom::backtest {

/// Within three units in the last place, by the series of 2 atanh((m - 1) / (m + 1)). NaN unless x is
/// positive.
HEADROOM_HOST_DEVICE inline double logarithm(double x) {
  if (!(x > 0)) return NAN;
  if (x == HUGE_VAL) return x;
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double ratio = (mantissa - 1) / (mantissa + 1);
  const double square = ratio * ratio;
  double tail = 0;
  for (const double weight :
       {2.0 / 21, 2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3})
    tail = (tail + weight) * square;
  return exponent * std::numbers::ln2 + (2 * ratio + ratio * tail);
}

}  // namespace headroom::backtest

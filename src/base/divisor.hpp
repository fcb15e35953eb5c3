// Division by a number that is known ahead, as one multiplication. A GPU has no integer divider.
#pragma once

#include <bit>
#include <cstdint>

#include "base/host_device.hpp"

namespace headroom {

/// Positive, and for dividends from 0 to 2^31 - 1.
class Divisor {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for its number.
  Divisor(int value = 1)
      : value_(value),
        shift_(31 + static_cast<int>(std::bit_width(value - 1U))),
        multiplier_(static_cast<std::uint32_t>(ceil_div(std::uint64_t{1} << shift_, value))) {}

  HEADROOM_HOST_DEVICE operator int() const { return value_; }

  HEADROOM_HOST_DEVICE friend int operator/(int dividend, const Divisor& divisor) {
    return static_cast<int>(std::uint64_t{divisor.multiplier_} * static_cast<std::uint32_t>(dividend) >>
                            divisor.shift_);
  }

  HEADROOM_HOST_DEVICE friend int operator%(int dividend, const Divisor& divisor) {
    return dividend - dividend / divisor * divisor.value_;
  }

 private:
  int value_;
  int shift_;
  std::uint32_t multiplier_;
};

}  // namespace headroom

// What the rules of one combination say, a byte a bar.
#pragma once

#include <cstdint>
#include <vector>

namespace headroom::backtest {

enum Signal : std::uint8_t {
  kGoLong = 1,
  kGoShort = 2,
  kExitLong = 4,
  kExitShort = 8,
  kBorderline = 16,  ///< A comparison lay so near the edge of the tie band that rounding decided it.
};

using BarSignals = std::vector<std::uint8_t>;

}  // namespace headroom::backtest

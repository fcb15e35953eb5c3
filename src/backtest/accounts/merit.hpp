// What makes one row better than another, in a form that a GPU can apply.
#pragma once

#include <cmath>

#include "base/host_device.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

HEADROOM_HOST_DEVICE inline bool is_idle(const Metrics& row) { return row.exposure == 0 && row.trades == 0; }

struct Merit {
  std::size_t metric = 0;  ///< Its place in Metrics::kNames.
  double cost_sign = 0;    ///< Turns its value into a cost, of which less is better.
  std::int64_t min_trades = 0;

  [[nodiscard]] HEADROOM_HOST_DEVICE bool ranks_last(const Metrics& row) const {
    return is_idle(row) || row.trades < min_trades;
  }

  /// NaN for a row that ranks last, as for one whose metric is undefined.
  [[nodiscard]] HEADROOM_HOST_DEVICE double cost(const Metrics& row) const {
    return ranks_last(row) ? NAN : cost_sign * row.values()[metric];
  }
};

}  // namespace headroom::backtest

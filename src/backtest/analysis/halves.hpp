// The rows' Sharpe ratios over halves of the blocks of days, as the probability of overfitting compares them.
#pragma once

#include <cfloat>

#include "backtest/basket/curve.hpp"

namespace headroom::backtest {

inline constexpr unsigned kAllBlocks = (1U << kDayBlocks) - 1;

/// A number that rises with the Sharpe ratio. A row that does not trade gets 0.
HEADROOM_HOST_DEVICE inline double ratio_of(double sum, double squares) {
  return sum * std::abs(sum) / (squares + kLeastDeviation * kLeastDeviation);
}

/// Rows that make the same trades in a half differ there by rounding alone, which stays inside this.
HEADROOM_HOST_DEVICE inline double tie_band(double ratio) { return 1e-10 * (std::abs(ratio) + 1e-3); }

struct Winner {
  double trained = -DBL_MAX;
  double tested = 0;
  std::size_t row = 0;

  [[nodiscard]] HEADROOM_HOST_DEVICE bool loses_to(double ratio) const {
    return ratio > trained + tie_band(trained);
  }

  /// 1 if it beats that ratio in the other half, and -1 if it is beaten.
  [[nodiscard]] HEADROOM_HOST_DEVICE double lead_over(double ratio) const {
    return (ratio < tested - tie_band(tested) ? 1.0 : 0.0) - (ratio > tested + tie_band(tested) ? 1.0 : 0.0);
  }
};

/// For a GPU. A task is one half over one share of the rows, so neighbours read the same row at once.
struct HalfTasks {
  const BlockSums* rows;
  std::size_t row_count;
  std::size_t shares;
  const unsigned* halves;
  int half_count;

  [[nodiscard]] HEADROOM_HOST_DEVICE std::size_t first_row(int task) const {
    return task / half_count * row_count / shares;
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE double ratio(std::size_t row, unsigned blocks) const {
    double sum = 0;
    double squares = 0;
    for (int block = 0; block < kDayBlocks; ++block) {
      const double weight = (blocks >> block) & 1U;
      sum += weight * rows[row].sums[block];
      squares += weight * rows[row].squares[block];
    }
    return ratio_of(sum, squares);
  }
};

struct FindWinners : HalfTasks {
  Winner* winners;  ///< [share][half]

  HEADROOM_HOST_DEVICE void operator()(int task) const {
    const unsigned half = halves[task % half_count];
    Winner winner;
    for (std::size_t row = first_row(task), end = first_row(task + half_count); row < end; ++row) {
      if (const double trained = ratio(row, half); winner.loses_to(trained)) winner = {trained, 0, row};
    }
    winner.tested = ratio(winner.row, kAllBlocks ^ half);
    winners[task] = winner;
  }
};

struct CountLeads : HalfTasks {
  const Winner* winners;  ///< For each half.
  double* leads;          ///< [share][half]

  HEADROOM_HOST_DEVICE void operator()(int task) const {
    const unsigned half = kAllBlocks ^ halves[task % half_count];
    const Winner winner = winners[task % half_count];
    double lead = 0;
    for (std::size_t row = first_row(task), end = first_row(task + half_count); row < end; ++row)
      lead += winner.lead_over(ratio(row, half));
    leads[task] = lead;
  }
};

}  // namespace headroom::backtest

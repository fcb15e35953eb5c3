// The few operations on series from which every indicator and rule is made.
#pragma once

#include <cstdint>

#include "backtest/market/axis.hpp"

namespace headroom::backtest {

/// A decaying sum below this counts as zero.
inline constexpr double kLeastTotal = 1e-200;

inline constexpr int kMostTerms = 3;

/// Element-wise operations on two series, a and b. NaN means undefined, and propagates.
enum class Operation : std::uint8_t {
  kProduct,
  kQuotient,  ///< Undefined where b is 0.
  kLarger,
  kSmaller,
  kLargerSize,    ///< max(|a|, |b|)
  kSnap,          ///< a, or 0 where |a| is under the tie band times |b|.
  kShare,         ///< a / (a + b), or 0 where the sum is under kLeastTotal.
  kFirstDefined,  ///< a, or b where a is undefined.
  kRoot,          ///< The square root of a.
  kLog,           ///< The natural logarithm of a, where a is positive.
};

/// Reductions over a sliding window of one series.
enum class Window : std::uint8_t { kMean, kWeightedMean, kVariance, kHighest, kLowest };

}  // namespace headroom::backtest

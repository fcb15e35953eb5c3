// The few operations on series from which every indicator and rule is made.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace headroom::backtest {

/// Two values this close, relative to their size, are equal.
inline constexpr double kTieBand = 1e-12;

/// A sum below this has decayed to nothing.
inline constexpr double kLeastTotal = 1e-200;

inline constexpr int kMostTerms = 3;
inline constexpr int kMostTimeframes = 4;

enum class Column : std::uint8_t { kOpen, kHigh, kLow, kClose, kVolume };
inline constexpr int kColumns = 5;
inline constexpr std::array<std::string_view, kColumns> kColumnNames = {"open", "high", "low", "close",
                                                                        "volume"};

/// On two series, bar by bar. NaN is undefined, and spreads.
enum class Operation : std::uint8_t {
  kProduct,
  kQuotient,  ///< Undefined where b is 0.
  kLarger,
  kSmaller,
  kLargerSize,    ///< max(|a|, |b|)
  kSnap,          ///< a, or 0 where it ties with 0 at the size of b.
  kShare,         ///< a / (a + b), or 0 where both are nothing.
  kFirstDefined,  ///< a, or b where a is undefined.
  kRoot,          ///< Of a.
};

/// Over the last values of one series.
enum class Window : std::uint8_t { kMean, kWeightedMean, kVariance, kHighest, kLowest };

}  // namespace headroom::backtest

// Words that hold one bit a bar, the earliest bar in the lowest bit.
#pragma once

#include <bit>
#include <cstdint>

#include "base/host_device.hpp"

namespace headroom::backtest {

using Word = std::uint64_t;
inline constexpr int kWordBars = 64;
inline constexpr Word kAllBars = ~Word{0};

/// The first `count` bars of a word; `count` may lie outside it on either side.
HEADROOM_HOST_DEVICE inline Word first_bars(int count) {
  if (count >= kWordBars) return kAllBars;
  return count <= 0 ? 0 : (Word{1} << count) - 1;
}

HEADROOM_HOST_DEVICE inline bool has_bar(Word word, int bar) { return ((word >> bar) & 1) != 0; }

/// Requires a bit to be set.
HEADROOM_HOST_DEVICE inline int earliest_bar(Word word) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(word)) - 1;
#else
  return std::countr_zero(word);
#endif
}

/// Requires a bit to be set.
HEADROOM_HOST_DEVICE inline int latest_bar(Word word) {
#ifdef __CUDA_ARCH__
  return kWordBars - 1 - __clzll(static_cast<long long>(word));
#else
  return kWordBars - 1 - std::countl_zero(word);
#endif
}

/// Every bar takes the bit of the bar before it; the first takes `before`.
HEADROOM_HOST_DEVICE inline Word delayed(Word word, bool before) { return (word << 1) | Word{before}; }

/// A set-reset latch: on at `set`, off at `reset`, and unchanged in between. The two must not overlap.
/// An adder's carry behaves in the same way, so one addition computes all 64 bars.
HEADROOM_HOST_DEVICE inline Word latch(Word set, Word reset, bool before) {
  const Word hold = ~(set | reset);
  const Word sum = (set | hold) + set + Word{before};
  return set | (hold & ~sum);
}

// Unlike std::min and fmin, these take values and give NaN no special care, so each is one instruction.
template <class T>
HEADROOM_HOST_DEVICE constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
HEADROOM_HOST_DEVICE constexpr T greater(T a, T b) {
  return a > b ? a : b;
}

}  // namespace headroom::backtest

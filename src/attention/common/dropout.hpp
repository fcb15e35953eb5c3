// Which weights dropout keeps. It is a hash of a weight's place, so nothing is stored, and every kernel can
// walk the weights in its own order.
#pragma once

#include <cstdint>

#include "base/host_device.hpp"
#include "base/random.hpp"

namespace headroom::attention {

struct Dropout {
  static constexpr std::uint32_t kKeyStep = 0x9e3779b9;
  /// Those of Wellons's lowbias32.
  static constexpr std::uint32_t kFirstMultiplier = 0x7feb352d;
  static constexpr std::uint32_t kSecondMultiplier = 0x846ca68b;

  std::uint32_t threshold = 0;  ///< A weight whose hash is below it is dropped.
  float gain = 1;               ///< Of the weights that are kept.
  std::uint64_t seed = 0;
  const std::uint64_t* offset = nullptr;

  [[nodiscard]] HEADROOM_HOST_DEVICE bool is_on() const { return threshold != 0; }

  /// `head` is numbered through all sequences, and `query` within its own. Keys count from `first_key`, so
  /// that padding and packing change nothing.
  [[nodiscard]] HEADROOM_HOST_DEVICE std::uint32_t row_seed(std::int64_t head, int query,
                                                            int first_key) const {
    const std::uint64_t of_head = random_bits(seed + (offset == nullptr ? 0 : *offset), head);
    return static_cast<std::uint32_t>(random_bits(of_head, query)) - first_key * kKeyStep;
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE bool keeps(std::uint32_t row_seed, int key) const {
    std::uint32_t hash = row_seed + key * kKeyStep;
    hash = (hash ^ hash >> 16U) * kFirstMultiplier;
    return (hash ^ hash >> 15U) * kSecondMultiplier >= threshold;
  }
};

}  // namespace headroom::attention

// The probe's random operands, and the digest of an answer.
#pragma once

#include <cstdint>

#include "base/random.hpp"

namespace headroom::ceilings {

/// Bell-shaped within ±3, with variance 1. It draws the power that normal numbers do, and needs no
/// logarithm, so that it is quick on any card and the same under any driver.
HEADROOM_HOST_DEVICE constexpr double random_operand(std::uint64_t seed, std::uint64_t position) {
  return random_uniform(seed, 3 * position) + random_uniform(seed, 3 * position + 1) +
         random_uniform(seed, 3 * position + 2);
}

/// A digest is the wrapping sum of these over all 8-byte words, in any order. A change to one word always
/// changes it.
HEADROOM_HOST_DEVICE constexpr std::uint64_t digest_term(std::uint64_t word, std::uint64_t position) {
  return random_bits(word, position);
}

}  // namespace headroom::ceilings

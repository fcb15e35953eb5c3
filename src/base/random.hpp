// Counter-based random numbers: the same on every device and thread count.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "base/host_device.hpp"

namespace headroom {

/// The SplitMix64 output at a position of a seeded sequence.
HEADROOM_HOST_DEVICE constexpr std::uint64_t random_bits(std::uint64_t seed, std::uint64_t position) {
  std::uint64_t bits = seed * 0xd1342543de82ef95ULL + (position + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31U);
}

/// Uniform in [-1, 1).
HEADROOM_HOST_DEVICE constexpr double random_uniform(std::uint64_t seed, std::uint64_t position) {
  return static_cast<double>(random_bits(seed, position) >> 11U) * 0x1p-52 - 1;
}

/// Standard normal, by the Box-Muller transform.
HEADROOM_HOST_DEVICE inline double random_normal(std::uint64_t seed, std::uint64_t position) {
  const double radius = std::sqrt(-2 * std::log((1 - random_uniform(seed, 2 * position)) / 2));
  return radius * std::cos(std::numbers::pi * random_uniform(seed, 2 * position + 1));
}

}  // namespace headroom

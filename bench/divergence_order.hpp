// Which thread takes which query: all that differs between the divergence study's one-thread kernels.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/host_device.hpp"

namespace headroom::bench {

constexpr int kWarpLanes = 32;

/// A thread's query under a causal mask. A thread of padding sees no keys.
struct Query {
  int token = 0;
  int first_key = 0;
  int keys = 0;
};

/// One query a thread, in whole warps.
using Order = std::vector<Query>;
using Offsets = std::span<const std::int32_t>;

inline int length_of(Offsets offsets, std::size_t sequence) {
  return offsets[sequence + 1] - offsets[sequence];
}

inline int longest_of(Offsets offsets) {
  int longest = 0;
  for (std::size_t sequence = 0; sequence + 1 < offsets.size(); ++sequence) {
    longest = std::max(longest, length_of(offsets, sequence));
  }
  return longest;
}

/// Padding, if the position is outside the sequence.
inline Query query_at(Offsets offsets, std::size_t sequence, int position) {
  if (position < 0 || position >= length_of(offsets, sequence)) return {};
  return {.token = offsets[sequence] + position, .first_key = offsets[sequence], .keys = position + 1};
}

/// The padded [position, sequence] grid: a warp holds one position of 32 sequences.
inline Order naive_order(Offsets offsets) {
  Order order;
  const int longest = longest_of(offsets);
  for (int position = 0; position < longest; ++position) {
    for (std::size_t sequence = 0; sequence + 1 < offsets.size(); ++sequence) {
      order.push_back(query_at(offsets, sequence, position));
    }
  }
  order.resize(round_up(order.size(), kWarpLanes));
  return order;
}

/// A warp holds 32 neighbours in one sequence, whose masks differ in the last 31 keys only. The padding
/// goes in front, into the warp that sees the fewest keys.
inline Order regrouped_order(Offsets offsets) {
  Order order;
  for (std::size_t sequence = 0; sequence + 1 < offsets.size(); ++sequence) {
    const int length = length_of(offsets, sequence);
    for (int position = length - round_up(length, kWarpLanes); position < length; ++position) {
      order.push_back(query_at(offsets, sequence, position));
    }
  }
  return order;
}

/// The control: a warp holds queries from all over one sequence. Its lanes read the same keys, as when
/// regrouped, so the two differ in divergence alone.
inline Order strided_order(Offsets offsets) {
  Order order;
  for (std::size_t sequence = 0; sequence + 1 < offsets.size(); ++sequence) {
    const int warps = ceil_div(length_of(offsets, sequence), kWarpLanes);
    for (int thread = 0; thread < warps * kWarpLanes; ++thread) {
      order.push_back(query_at(offsets, sequence, thread % kWarpLanes * warps + thread / kWarpLanes));
    }
  }
  return order;
}

/// The mean lanes at work on a key, given that a warp works on every key that any of its lanes sees.
inline double expected_lanes(const Order& order) {
  double lane_steps = 0;
  double warp_steps = 0;
  for (std::size_t first = 0; first < order.size(); first += kWarpLanes) {
    const auto warp = std::span(order).subspan(first, kWarpLanes);
    for (const Query& query : warp) lane_steps += query.keys;
    warp_steps += std::ranges::max(warp, {}, &Query::keys).keys;
  }
  return lane_steps / warp_steps;
}

}  // namespace headroom::bench

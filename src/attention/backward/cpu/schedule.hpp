// Cuts a backward pass into shares for the CPU's threads. A share adds up dK and dV in memory of its own, and
// the cuts never depend on the number of threads, so neither do the answer's bits.
#pragma once

#include <cstdint>
#include <vector>

#include "attention/backward/job.hpp"
#include "attention/forward/cpu/schedule.hpp"

namespace headroom::attention::cpu {

/// Tiles of one sequence, for any one key head.
struct Share {
  int sequence = 0;
  Span keys;  ///< The sequence's real ones.
  std::vector<Tile> tiles;
  double cost = 0;
  /// Where the sequence has several shares, the number of floats before this one's sums, for each key head.
  std::int64_t first_partial = -1;
};

/// The sums of its shares follow each other.
struct SplitSequence {
  int sequence = 0;
  Span keys;
  int shares = 0;
  std::int64_t first_partial = 0;
};

struct SharePlan {
  std::vector<Share> shares;  ///< The heaviest first.
  std::vector<SplitSequence> split_sequences;
  std::int64_t partial_floats = 0;  ///< For each key head.
};

SharePlan plan_shares(const Job& job);

}  // namespace headroom::attention::cpu

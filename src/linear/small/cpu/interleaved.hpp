#pragma once

#include <array>
#include <vector>

#include "linear/small/job.hpp"

namespace headroom::linear::small {

inline constexpr int kMostLanes = 8;

/// As many systems as a SIMD vector has lanes. Each entry is a vector: a by rows, b and x by columns.
struct Interleaved {
  double* a;
  double* b;
  double* x;
  double* work;
  bool measures;  ///< Whether to fill in the outcomes.
  std::array<bool, kMostLanes> is_solved{};
  std::array<Outcome, kMostLanes> outcomes{};

  /// In vectors.
  static constexpr int work_size(int order) { return order * (order + 7); }
};

int simd_lanes();

/// No lane's answer depends on another's.
void solve_interleaved(const Job& job, Interleaved& systems);

}  // namespace headroom::linear::small

// The two ways in which a GPU solves small systems.
#pragma once

#include "linear/small/job.hpp"

namespace headroom::linear::small {

using Bits = unsigned long long;

/// In the GPU's memory.
struct Results {
  Bits* left;         ///< A count, and then that many systems.
  Outcome* outcomes;  ///< Null, or a place for each system.
};

/// One launch, with each system in the registers of a few threads.
bool suits_teams(const Job& job);
void solve_by_teams(const Job& job, const GpuQueue& queue, Results results);

/// Blocked factors in global memory, with launches that serve all the systems at once.
void solve_blocked(const Job& job, const GpuQueue& queue, Results results);

}  // namespace headroom::linear::small

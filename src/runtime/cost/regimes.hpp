// The sizes at which the engines change their way of working, which the cost model and the fits must follow.
#pragma once

#include <algorithm>
#include <cstddef>

#include "runtime/cost/work.hpp"

namespace headroom {

/// From this size on a copy between pageable memory and a GPU goes through pinned stages, which is faster.
inline constexpr std::size_t kSmallestStagedCopy = std::size_t{1} << 20U;

/// One stage of such a copy has nothing to overlap with.
inline constexpr std::size_t kStageBytes = std::size_t{4} << 20U;

/// How many of its threads a solve on the CPU uses. With fewer rows each, they would mostly wait for each
/// other.
inline int solve_threads(double order, int threads) {
  constexpr double kRowsOfAThread = 128;
  return static_cast<int>(std::max(1.0, std::min<double>(order / kRowsOfAThread - 1, threads)));
}

/// The walks that a sweep gives an SM where it can. That is six times what one holds, since a combination
/// that trades often would otherwise run on long after the rest.
inline constexpr int kWalksOfAnSm = 3840;

/// The combinations that cost a GPU extra. Too few to fill it, they walk the bars in pieces, which takes
/// further passes.
inline double underfilling(double combinations, int sm_count) {
  return std::min(combinations, 0.5 * kWalksOfAnSm * sm_count);
}

/// The work's terms, raised where it is too small to fill a GPU.
Terms gpu_terms(const Work& work);

}  // namespace headroom

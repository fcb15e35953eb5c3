#pragma once

#include "backtest/accounts/walk.hpp"

namespace headroom::backtest::cpu {

/// The most combinations in one vector.
inline constexpr int kWalkSimdLanes = 8;

/// Walks one piece of time for the combinations [first, end).
void walk_combinations(const TileWalk& walk, int piece, int first, int end);

}  // namespace headroom::backtest::cpu

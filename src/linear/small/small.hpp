#pragma once

#include <optional>
#include <vector>

#include "linear/stack/axes.hpp"
#include "runtime/execution.hpp"

namespace headroom::linear::small {

/// Solves those systems of a valid stack that one kernel can, and returns the others in order. It returns
/// nothing, and has solved none, if the options, sizes or places of the matrices do not suit. `infos` is
/// empty, or has a place for each system.
std::optional<std::vector<Index>> solve(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x,
                                        const SolveOptions& options, const Execution& execution,
                                        std::span<SolveInfo> infos);

}  // namespace headroom::linear::small

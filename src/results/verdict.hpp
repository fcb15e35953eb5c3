// What a sweep's result says about luck, in plain sentences.
#pragma once

#include <string>

#include "headroom/sweep.hpp"

namespace headroom::results {

/// One sentence, from the strongest test that was run.
std::string verdict_of(const SweepResult& result);

/// Empty unless the winner has the least or the greatest of a parameter's values.
std::string edge_of(const SweepResult& result);

}  // namespace headroom::results

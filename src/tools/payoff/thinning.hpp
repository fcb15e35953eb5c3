// Smaller grids whose combinations cost what those of the whole grid do.
#pragma once

#include <vector>

#include "headroom/sweep.hpp"

namespace headroom::tools {

/// About `share` of the combinations, from evenly spread runs of neighbouring values. Neighbours trade on the
/// same bars and share a vector, so single values spread as evenly would cost more each.
std::vector<Parameter> thinned(std::vector<Parameter> parameters, double share);

}  // namespace headroom::tools

#pragma once

#include "headroom/sparse.hpp"

namespace headroom::linear {

/// -laplacian(u) + v . grad(u) on a cube of side^3 points, by central differences. The flow turns about the
/// cube's axis and rises along it, at a cell Peclet number of at most `peclet`.
SparseMatrix convection_diffusion(std::int64_t side, double peclet);

}  // namespace headroom::linear

#pragma once

#include <vector>

#include "linear/sparse/compressed.hpp"

namespace headroom::linear {

/// Each unknown's position in the elimination order, counted from 1, by nested dissection of A + A'. Empty
/// where MUMPS should choose.
std::vector<int> elimination_order(const Compressed& a, const Compressed& adjoint);

}  // namespace headroom::linear

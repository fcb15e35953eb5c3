#pragma once

#include <functional>
#include <vector>

#include "linear/kernels.hpp"

namespace headroom::linear {

/// A matrix known only by its products, and its transpose's, with host vectors.
using Operator = std::function<std::vector<double>(Side, std::vector<double>)>;

/// The infinity norm by Hager's method with Higham's safeguard: a lower bound, seldom off by more than 3.
/// Infinite if a product is not finite.
double estimate_norm(Index n, const Operator& times);

}  // namespace headroom::linear

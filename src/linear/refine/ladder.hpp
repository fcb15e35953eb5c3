// The ladder of precisions: which to factor in first, and which next. A rung is one attempt on it.
#pragma once

#include <limits>
#include <string>

#include "headroom/solve.hpp"
#include "linear/refine/forecast.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

/// What is known before factoring.
struct Evidence {
  bool tensor_cores = false;
  Index order = 0;
  Index right_hand_sides = 0;
  double off_diagonal_ratio = std::numeric_limits<double>::infinity();
  bool looks_positive_definite = false;
};

struct Rung {
  Factor factor = Factor::kFp64;
  std::string reason;
  Patience patience;
  Decomposition decomposition = Decomposition::kLu;
  Side side = Side::kPlain;  ///< Only an unscaled matrix is ever factored transposed.
};

[[nodiscard]] constexpr bool needs_tensor_cores(Factor factor) {
  return factor != Factor::kAuto && factor < Factor::kFp32;
}

/// The unit roundoff of the products.
double roundoff(Factor factor);

Rung first_rung(Factor asked, const Evidence& evidence);
Rung next_rung(Factor asked, Factor failed, const Evidence& evidence);
/// The next attempt after Cholesky has met a pivot that is not positive.
Rung after_bad_pivot(Factor asked, const Rung& cholesky, const Evidence& evidence);

}  // namespace headroom::linear

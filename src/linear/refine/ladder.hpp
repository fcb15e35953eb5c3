// The ladder of precisions: which to factor in first, and which next. A rung is one attempt on it.
#pragma once

#include <limits>
#include <string>

#include "headroom/solve.hpp"
#include "linear/refine/forecast.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

/// What a matrix's storage and device can do, beside pivoted LU.
struct Offers {
  bool cholesky = false;
  bool fp64_cholesky = false;
  bool banded_lu = false;      ///< The matrix's entries lie in a narrow band.
  bool is_cheap = false;       ///< FP64 factors cost less than refining rougher ones would.
  bool fast_gpu_fp64 = false;  ///< As on an A100 or H100, but not a GeForce card.
};

/// What is known before factoring.
struct Evidence {
  bool tensor_cores = false;
  Index order = 0;
  Index right_hand_sides = 0;
  double off_diagonal_ratio = std::numeric_limits<double>::infinity();
  bool looks_positive_definite = false;
  Offers offers;
};

struct Rung {
  Factor factor = Factor::kFp64;
  std::string reason;
  Patience patience;
  Decomposition decomposition = Decomposition::kLu;
  Side side = Side::kPlain;  ///< Only an unscaled matrix is ever factored transposed.

  /// Only pivoted FP64 factors can show that a matrix is singular.
  [[nodiscard]] bool is_last() const {
    return factor == Factor::kFp64 && decomposition != Decomposition::kCholesky;
  }
};

[[nodiscard]] constexpr bool needs_tensor_cores(Factor factor) {
  return factor != Factor::kAuto && factor < Factor::kFp32;
}

/// The unit roundoff of the products.
double roundoff(Factor factor);

Rung first_rung(Factor asked, const Evidence& evidence);
Rung next_rung(Factor asked, const Rung& failed, const Evidence& evidence);
/// The next attempt after Cholesky has met a pivot that is not positive.
Rung after_bad_pivot(Factor asked, const Rung& cholesky, const Evidence& evidence);

/// The rung for factors that are kept and used often.
Rung lasting_rung(const Rung& low, const Evidence& evidence);
/// How many steps of refinement on one column take as long as FP64 factors.
double steps_worth_fp64_factors(const Evidence& evidence);

}  // namespace headroom::linear

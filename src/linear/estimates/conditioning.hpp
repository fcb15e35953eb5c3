// How near a matrix is to singular, and which scales may take it further from that.
#pragma once

#include <optional>
#include <string>

#include "linear/estimates/norm_estimate.hpp"
#include "linear/refine/system.hpp"

namespace headroom::linear {

/// The inverse that the factors stand for, with their rounding errors.
Operator rough_inverse(Kernels& kernels, Factors& factors);

double estimate_condition(const System& system, Side side, const Operator& inverse);

/// Neither is set after extreme pivot growth, when the factors say nothing about the matrix.
struct Regularity {
  bool is_regular = false;
  std::string singular;  ///< Why the matrix is singular under these scales.
};

Regularity judge_regularity(Kernels& kernels, System& system, Factors& fp64_factors);

/// For FP64 factors that may be of a slightly different matrix, as Cholesky's of one triangle are.
bool is_surely_regular(Kernels& kernels, System& system, Factors& fp64_factors);

/// Other scales for a matrix that seems singular, or none where they would not change that.
std::optional<Equilibration> columns_first(const System& system);
std::optional<Equilibration> scaled_by_inverse(Kernels& kernels, System& system, Factors& fp64_factors);

}  // namespace headroom::linear

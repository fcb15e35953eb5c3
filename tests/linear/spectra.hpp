// Seeded matrices with chosen singular values.
#pragma once

#include "linear/generate.hpp"

namespace headroom::linear {

/// U S V' with random orthogonal factors.
Matrix general_matrix(Index n, Spectrum spectrum, double condition, std::uint64_t seed);

/// V S V', exactly symmetric.
Matrix positive_definite_matrix(Index n, Spectrum spectrum, double condition, std::uint64_t seed);

}  // namespace headroom::linear

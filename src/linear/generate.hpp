// Seeded test matrices, in host memory.
#pragma once

#include <cstdint>

#include "linear/views.hpp"

namespace headroom::linear {

/// How singular values fall from 1 to 1 / condition.
enum class Spectrum : std::uint8_t { kArithmetic, kGeometric, kLogUniform, kClustered };

double singular_value(Spectrum spectrum, double condition, Index index, Index n);

/// Entries from U(-1, 1).
Matrix uniform_matrix(Index rows, Index columns, std::uint64_t seed);

/// A uniform matrix with n added to its diagonal.
Matrix dominant_matrix(Index n, std::uint64_t seed);

}  // namespace headroom::linear

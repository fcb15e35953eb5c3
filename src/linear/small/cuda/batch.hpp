// Some of a stack's systems, as the blocked kernels keep them. Matrices are row-major, and padded with the
// identity to whole tiles. Each system has its right-hand sides and two probes as its vectors.
#pragma once

#include <cuda_runtime.h>

#include "linear/small/cuda/launch.hpp"

namespace headroom::linear::small {

inline constexpr int kTile = 32;
inline constexpr int kProbes = 2;

struct Batch {
  Index first = 0;  ///< In the stack.
  int count = 0;
  int n = 0;
  int vectors = 0;
  /// The factors' rows are longer by this. If the vectors fit there, the factorization applies L to them.
  int riders = 0;
  double* matrices = nullptr;
  double* factors = nullptr;  ///< Rows stay where they are: row i of L and U lies at order[i].
  int* orders = nullptr;
  double2* rows = nullptr;    ///< The largest magnitude of each row, and their sum.
  double* columns = nullptr;  ///< [system][vector][Column][n]
  /// [system][vector][round]: the worst |r| / (|A||x|), or 0 once the vector has settled. For a probe it is
  /// what the first round leaves in doubt.
  Bits* errors = nullptr;

  enum Column : int { kSide, kUnknowns, kResidual, kSizes, kColumns };

  [[nodiscard]] HEADROOM_HOST_DEVICE double* matrix(Index system) const { return matrices + system * n * n; }
  [[nodiscard]] HEADROOM_HOST_DEVICE double* lu(Index system) const { return factors + system * n * width(); }
  [[nodiscard]] HEADROOM_HOST_DEVICE int width() const { return n + riders; }
  [[nodiscard]] HEADROOM_HOST_DEVICE int* order(Index system) const { return orders + system * n; }
  [[nodiscard]] HEADROOM_HOST_DEVICE double* column(Index system, int vector, Column which) const {
    return columns + ((system * vectors + vector) * kColumns + which) * n;
  }
  [[nodiscard]] HEADROOM_HOST_DEVICE Bits& error(Index system, int vector, int round) const {
    return errors[(system * vectors + vector) * (kMostSteps + 1) + round];
  }
};

/// LU with partial pivoting, in place.
void factor_batch(const Batch& batch, cudaStream_t stream);

}  // namespace headroom::linear::small

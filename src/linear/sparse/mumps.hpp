#pragma once

#include <memory>
#include <span>

#include "linear/refine/coefficients.hpp"
#include "linear/sparse/compressed.hpp"

namespace headroom::linear {

struct SparseJob {
  Scaling scaling;
  std::span<const int> order;  ///< From elimination_order().
  bool single = false;
  bool positive_definite = false;  ///< Only for a real matrix, whose lower triangle is then read.
  int threads = 1;
};

class SparseFactors : public Factors {
 public:
  /// The memory of their entries and indices.
  [[nodiscard]] virtual Index bytes() const = 0;
};

/// Null when a matrix that was to be positive definite is not. It reports only between its two phases.
std::unique_ptr<SparseFactors> factor_with_mumps(const Compressed& a, const SparseJob& job,
                                                 const Report& report);

/// The arithmetic of LU factors, from the pattern alone. A complex operation counts once.
double forecast_operations(const Compressed& a, std::span<const int> order);

}  // namespace headroom::linear

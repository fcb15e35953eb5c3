#pragma once

#include <span>
#include <vector>

#include "linear/estimates/norm_estimate.hpp"
#include "linear/refine/polisher.hpp"

namespace headroom::linear {

/// The FERR of LAPACK's dgerfs, as one bound for all right-hand sides.
class ForwardErrorBound {
 public:
  /// `rounding` is how far a residual may be off, relative to |A||x| + |b|.
  ForwardErrorBound(Kernels& kernels, System& system, Side side, double rounding);

  /// Extends the bound to these columns of a finished refinement.
  void add(const Refiner& refiner, std::span<const Index> columns);
  /// For polished columns, it bounds what the last correction missed.
  void add(const Refiner& refiner, const Polisher& polisher, std::span<const Index> columns);
  [[nodiscard]] double estimate(const Operator& inverse) const;

 private:
  /// Raises `largest` to the magnitudes in those columns, each times weight(column) over its solution's norm.
  void raise_to(Block block, const Refiner& refiner, std::span<const Index> columns, const auto& weight,
                std::vector<double>& largest) const;

  Kernels& kernels_;
  System& system_;
  Side side_;
  double rounding_;
  // These hold entrywise maxima over the columns, which are first scaled to a common size.
  std::vector<double> x_;
  std::vector<double> b_;
  std::vector<double> residual_;
};

}  // namespace headroom::linear

// The acceptance rule again, in plain loops and extended precision on the host.
#pragma once

#include <vector>

#include "base/any_view.hpp"
#include "headroom/solve.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

struct Compressed;

struct SolutionCheck {
  bool passed = false;
  /// The worst |r| / (|A||x|) in norm, on the caller's system or the equilibrated one.
  double scaled_residual = 0;
  double tolerance = 0;
  /// The worst |r| / (|A||x| + |b|) of a single equation.
  double componentwise_error = 0;
  double componentwise_tolerance = 0;
  Index columns = 0;  ///< How many were checked.

  /// FP64 factors are held to the component-wise error that their solve reported, where that is larger.
  [[nodiscard]] SolutionCheck given(const SolveInfo& info) const;
  /// The norm-wise test alone, for the answers of other solvers.
  [[nodiscard]] bool passed_in_norm() const { return scaled_residual <= tolerance; }
};

/// Checks every column, or `most_columns` spread evenly. The tolerance is that of x's precision.
SolutionCheck check_solution(const AnyView& a, const AnyView& b, const AnyView& x, Index most_columns = 16);
SolutionCheck check_solution(const Compressed& a, const AnyView& b, const AnyView& x,
                             Index most_columns = 16);

/// A x for one column, in extended precision.
std::vector<std::complex<long double>> complex_product(const AnyView& a, const AnyView& x);
std::vector<std::complex<long double>> complex_product(const Compressed& a, const AnyView& x);

/// |A| weights, where a complex entry counts as |re| + |im|.
std::vector<long double> weighted_row_sums(const AnyView& a, const std::vector<long double>& weights);

/// Rounds the values once, to the type of b.
void store_column(const std::vector<std::complex<long double>>& values, const AnyOutput& b);

/// A * 1, rounded once.
void store_row_sums(const auto& a, const AnyOutput& b) {
  store_column(complex_product(a, column_of_ones(b.rows)), b);
}

}  // namespace headroom::linear

// The figure that an answer is checked by, whether its matrix is in one process or in many.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <complex>
#include <limits>
#include <vector>

#include "base/any_view.hpp"
#include "linear/check/acceptance.hpp"
#include "linear/check/reference.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

using Wide = long double;
using WideComplex = std::complex<Wide>;

/// The scales of a matrix's rows and columns, and its infinity norm under them.
struct NormedScaling {
  std::vector<double> rows;
  std::vector<double> columns;
  Wide norm = 0;
};

/// A number below the normal range is rounded as coarsely as the smallest normal one.
inline Wide smallest_normal(EntryType type) { return type.is_single ? FLT_MIN : DBL_MIN; }

inline Wide sum_of_parts(WideComplex value) { return std::abs(value.real()) + std::abs(value.imag()); }

/// |b - product| / (|A||x|) for one column, on the scaled system.
inline double scaled_residual(const NormedScaling& scaling, const AnyView& b, const AnyView& x,
                              const std::vector<WideComplex>& product) {
  Wide residual = 0;
  Wide size = 0;
  for (Index i = 0; i < b.rows; ++i) {
    const Wide entry = std::abs(WideComplex(x.at(i, 0))) + smallest_normal(x.type);
    const Wide difference = std::abs(WideComplex(b.at(i, 0)) - product[i]);
    if (!std::isfinite(entry) || !std::isfinite(difference)) return std::numeric_limits<double>::infinity();
    residual = std::max(residual, difference * scaling.rows[i]);
    size = std::max(size, entry / scaling.columns[i]);
  }
  return residual == 0 ? 0 : static_cast<double>(residual / (scaling.norm * size));
}

/// The worst |b - product| / (|A||x| + |b|) of one column's rows. `row_sums` gives |A| times its weights.
double componentwise_error(const AnyView& b, const AnyView& x, const std::vector<WideComplex>& product,
                           const auto& row_sums) {
  // Each term of a row may underflow.
  const Wide floor = static_cast<Wide>(x.rows) * DBL_MIN;
  std::vector<Wide> magnitudes(x.rows);
  for (Index i = 0; i < x.rows; ++i)
    magnitudes[i] = sum_of_parts(x.at(i, 0)) + smallest_normal(x.type) + floor;
  const std::vector<Wide> sizes = row_sums(magnitudes);
  Wide worst = 0;
  for (Index i = 0; i < b.rows; ++i) {
    const WideComplex right(b.at(i, 0));
    worst = std::max(worst, sum_of_parts(right - product[i]) / (sizes[i] + sum_of_parts(right) + floor));
  }
  return static_cast<double>(worst);
}

/// Holds up to `most_columns`, spread evenly, to the rule: in norm under both scalings, and row by row.
/// `product` gives A times one column.
SolutionCheck check_columns(const NormedScaling& callers, const NormedScaling& equilibrated, const AnyView& b,
                            const AnyView& x, Index most_columns, const auto& product, const auto& row_sums) {
  const double allowed = tolerance(x.rows * x.type.parts(), x.type.is_single);
  // The solver's own residual has a rounding error of up to one more tolerance.
  SolutionCheck check{.tolerance = tolerance(x.rows, x.type.is_single),
                      .componentwise_tolerance = 2 * allowed,
                      .columns = std::min(b.columns, most_columns)};
  for (Index sample = 0; x.rows > 0 && sample < check.columns; ++sample) {
    const Index k = sample * (b.columns - 1) / std::max<Index>(check.columns - 1, 1);
    const AnyView own_b = b.columns_from(k, 1);
    const AnyView own_x = x.columns_from(k, 1);
    const auto ax = product(own_x);
    for (const NormedScaling* scaling : {&callers, &equilibrated}) {
      const double residual = scaled_residual(*scaling, own_b, own_x, ax);
      if (!(residual <= check.scaled_residual))
        check.scaled_residual = std::isnan(residual) ? HUGE_VAL : residual;
    }
    check.componentwise_error =
        std::max(check.componentwise_error, componentwise_error(own_b, own_x, ax, row_sums));
  }
  return check.given({});
}

}  // namespace headroom::linear

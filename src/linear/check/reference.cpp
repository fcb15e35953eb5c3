#include "linear/check/reference.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "linear/check/scaled_residual.hpp"
#include "linear/real_form.hpp"
#include "linear/scaling.hpp"
#include "linear/sparse/compressed.hpp"

namespace headroom::linear {
namespace {

using linear::weighted_row_sums;

// Reduces each row's entries into one number. Rows go in bands, to keep either layout in the cache.
template <class Number, class T>
std::vector<Number> fold_rows(MatrixView<T> a, auto fold) {
  constexpr Index kBand = 256;
  constexpr Index kStrip = 8;
  std::vector<Number> results(a.rows);
#pragma omp parallel for schedule(dynamic)
  for (Index band = 0; band < a.rows; band += kBand) {
    for (Index strip = 0; strip < a.columns; strip += kStrip) {
      for (Index i = band; i < std::min(band + kBand, a.rows); ++i) {
        Number result = results[i];
        for (Index j = strip; j < std::min(strip + kStrip, a.columns); ++j) result = fold(result, a(i, j), j);
        results[i] = result;
      }
    }
  }
  return results;
}

template <class Number>
std::vector<Number> fold_moduli(const AnyView& a, auto fold) {
  return a.visit([&](auto typed) {
    return fold_rows<Number>(typed, [&](Number result, auto entry, Index j) {
      if constexpr (kIsComplex<decltype(entry)>) {
        return fold(result, modulus(entry.real(), entry.imag()), j);
      } else {
        return fold(result, std::abs(entry), j);
      }
    });
  });
}

template <class Number>
std::vector<Number> fold_moduli(const Compressed& a, auto fold) {
  std::vector<Number> results(a.rows);
  a.for_each([&](Index i, Index j, Index entry) {
    results[i] = fold(results[i], modulus(a.value(entry).real(), a.value(entry).imag()), j);
  });
  return results;
}

std::vector<Wide> real_product(const AnyView& a, const AnyView& x) {
  const Matrix column = converted<double>(x);
  return a.visit_real([&](auto typed) {
    return fold_rows<Wide>(typed, [&](Wide sum, Wide entry, Index j) { return sum + entry * column(j, 0); });
  });
}

NormedScaling with_norm(const auto& a, std::vector<double> rows, std::vector<double> columns) {
  const auto sums =
      fold_moduli<Wide>(a, [&](Wide sum, Wide entry, Index j) { return sum + entry * columns[j]; });
  Wide norm = 0;
  for (Index i = 0; i < a.rows; ++i) norm = std::max(norm, sums[i] * rows[i]);
  return {std::move(rows), std::move(columns), norm};
}

NormedScaling equilibrate(const auto& a) {
  auto rows = unit_scales(
      fold_moduli<double>(a, [](double top, double entry, Index) { return std::max(top, entry); }));
  const auto maxima = fold_moduli<double>(
      a.adjoint(), [&](double top, double entry, Index i) { return std::max(top, entry * rows[i]); });
  return with_norm(a, std::move(rows),
                   columns_need_scaling(maxima) ? unit_scales(maxima) : std::vector(a.rows, 1.0));
}

std::vector<Wide> weighted_row_sums(const Compressed& a, const std::vector<Wide>& weights) {
  std::vector<Wide> sums(a.rows);
  a.for_each([&](Index i, Index j, Index entry) { sums[i] += sum_of_parts(a.value(entry)) * weights[j]; });
  return sums;
}

SolutionCheck check_any(const auto& a, const AnyView& b, const AnyView& x, Index most_columns) {
  const auto product = [&](const AnyView& column) { return complex_product(a, column); };
  const auto row_sums = [&](const std::vector<Wide>& weights) { return weighted_row_sums(a, weights); };
  if (a.rows == 0) return check_columns({}, {}, b, x, most_columns, product, row_sums);
  const NormedScaling callers = with_norm(a, std::vector(a.rows, 1.0), std::vector(a.rows, 1.0));
  return check_columns(callers, equilibrate(a), b, x, most_columns, product, row_sums);
}

}  // namespace

SolutionCheck SolutionCheck::given(const SolveInfo& info) const {
  SolutionCheck check = *this;
  if (info.factor == Factor::kFp64) check.componentwise_tolerance += 2 * info.componentwise_error;
  check.passed = passed_in_norm() && componentwise_error <= check.componentwise_tolerance;
  return check;
}

std::vector<Wide> weighted_row_sums(const AnyView& a, const std::vector<Wide>& weights) {
  return a.visit([&](auto typed) {
    return fold_rows<Wide>(
        typed, [&](Wide sum, auto entry, Index j) { return sum + sum_of_parts(entry) * weights[j]; });
  });
}

SolutionCheck check_solution(const AnyView& a, const AnyView& b, const AnyView& x, Index most_columns) {
  return check_any(a, b, x, most_columns);
}

SolutionCheck check_solution(const Compressed& a, const AnyView& b, const AnyView& x, Index most_columns) {
  return check_any(a, b, x, most_columns);
}

std::vector<WideComplex> complex_product(const AnyView& a, const AnyView& x) {
  const auto unit = [](const AnyView& view, Index part) {
    return part == 0 ? WideComplex(1) : WideComplex(0, view.conjugated ? -1 : 1);
  };
  std::vector<WideComplex> sums(a.rows);
  for (Index of_a = 0; of_a < a.type.parts(); ++of_a) {
    for (Index of_x = 0; of_x < x.type.parts(); ++of_x) {
      const auto terms = real_product(a.part(of_a), x.part(of_x));
      for (Index i = 0; i < a.rows; ++i) sums[i] += unit(a, of_a) * unit(x, of_x) * terms[i];
    }
  }
  return sums;
}

std::vector<WideComplex> complex_product(const Compressed& a, const AnyView& x) {
  std::vector<WideComplex> sums(a.rows);
  a.for_each([&](Index i, Index j, Index entry) {
    sums[i] += WideComplex(a.value(entry)) * WideComplex(x.at(j, 0));
  });
  return sums;
}

void store_column(const std::vector<WideComplex>& values, const AnyOutput& b) {
  b.visit([&]<class T>(MatrixView<T> typed) {
    for (Index i = 0; i < b.rows; ++i) typed(i, 0) = narrowed<T>(values[i]);
  });
}

}  // namespace headroom::linear

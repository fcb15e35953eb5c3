#include "check.hpp"

#include <cmath>

#include "linear/check/scaled_residual.hpp"
#include "linear/real_form.hpp"
#include "linear/scaling.hpp"

namespace headroom::mpi {
namespace {

using linear::NormedScaling;
using linear::Wide;
using linear::WideComplex;

constexpr Index kMostColumns = 16;

/// Calls work(row, column, modulus) for the entries of this rank's piece, placed in the whole matrix.
void for_moduli(const DistributedMatrix& a, const auto& work) {
  std::vector<Index> rows(a.layout().rows.size());
  for (Index i = 0; i < std::ssize(rows); ++i) rows[i] = a.layout().rows.global(i);
  a.piece().visit([&]<class T>(MatrixView<const T> piece) {
    for (Index j = 0; j < piece.columns; ++j) {
      const Index column = a.layout().columns.global(j);
      for (Index i = 0; i < piece.rows; ++i) {
        const T entry = piece(i, j);
        work(
            rows[i], column,
            kIsComplex<T> ? linear::modulus(std::real(entry), std::imag(entry)) : std::abs(std::real(entry)));
      }
    }
  });
}

NormedScaling with_norm(const DistributedMatrix& a, std::vector<double> rows, std::vector<double> columns) {
  std::vector<Wide> sums(a.order());
  for_moduli(a, [&](Index i, Index j, Wide entry) { sums[i] += entry * rows[i] * columns[j]; });
  a.team().sum(sums);
  return {std::move(rows), std::move(columns), std::ranges::max(sums)};
}

NormedScaling equilibrate(const DistributedMatrix& a) {
  std::vector<double> maxima(a.order());
  for_moduli(a, [&](Index i, Index /*j*/, double entry) { maxima[i] = std::max(maxima[i], entry); });
  a.team().maximum(maxima);
  auto rows = linear::unit_scales(maxima);
  std::ranges::fill(maxima, 0);
  for_moduli(a, [&](Index i, Index j, double entry) { maxima[j] = std::max(maxima[j], entry * rows[i]); });
  a.team().maximum(maxima);
  return with_norm(
      a, std::move(rows),
      linear::columns_need_scaling(maxima) ? linear::unit_scales(maxima) : std::vector(a.order(), 1.0));
}

/// A x for one whole column.
std::vector<WideComplex> product(const DistributedMatrix& a, const AnyView& x) {
  const Share& columns = a.layout().columns;
  std::vector<WideComplex> own(a.layout().rows.size());
  if (columns.size() > 0) {
    std::vector<std::complex<double>> entries(columns.size());
    for (Index j = 0; j < columns.size(); ++j) entries[j] = x.at(columns.global(j), 0);
    const AnyView own_x = column_major(entries.data(), columns.size(), 1);
    own = linear::complex_product(a.piece(), x.type.is_complex ? own_x : own_x.part(0));
  }
  auto whole = a.layout().rows.spread(own);
  a.team().sum(std::span(reinterpret_cast<Wide*>(whole.data()), 2 * whole.size()));
  return whole;
}

std::vector<Wide> weighted_row_sums(const DistributedMatrix& a, const std::vector<Wide>& weights) {
  const Share& columns = a.layout().columns;
  std::vector<Wide> own(columns.size());
  for (Index j = 0; j < columns.size(); ++j) own[j] = weights[columns.global(j)];
  auto whole = a.layout().rows.spread(linear::weighted_row_sums(a.piece(), own));
  a.team().sum(whole);
  return whole;
}

}  // namespace

linear::SolutionCheck check_solution(const DistributedMatrix& a, const AnyView& b, const AnyView& x) {
  const NormedScaling callers = with_norm(a, std::vector(a.order(), 1.0), std::vector(a.order(), 1.0));
  return check_columns(
      callers, equilibrate(a), b, x, kMostColumns, [&](const AnyView& column) { return product(a, column); },
      [&](const std::vector<Wide>& weights) { return weighted_row_sums(a, weights); });
}

void store_row_sums(const DistributedMatrix& a, const AnyOutput& b) {
  linear::store_column(product(a, linear::column_of_ones(a.order())), b);
}

}  // namespace headroom::mpi

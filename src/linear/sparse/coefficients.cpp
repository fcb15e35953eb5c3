#include "linear/sparse/coefficients.hpp"

#include <algorithm>
#include <cmath>

#include "linear/dense/variants.hpp"
#include "linear/double_double.hpp"
#include "linear/scaling.hpp"
#include "linear/sparse/mumps.hpp"
#include "linear/sparse/ordering.hpp"

namespace headroom::linear {
namespace {

// Calls work(row) on each row of the real form.
void for_rows(const Compressed& a, int threads, const auto& work) {
  constexpr Index kLeastSharedEntries = 100'000;
  const Index order = a.rows * a.type.parts();
#pragma omp parallel for num_threads(threads) if (a.entries() > kLeastSharedEntries)
  for (Index row = 0; row < order; ++row) work(row);
}

// Calls take(value, column) on each entry in a row of the real form.
void for_terms(const Compressed& a, Index row, const auto& take) {
  if (!a.type.is_complex) {
    for (Index entry = a.starts[row]; entry < a.starts[row + 1]; ++entry)
      take(a.parts[entry], a.columns[entry]);
    return;
  }
  const bool imaginary = row % 2 == 1;
  for (Index entry = a.starts[row / 2]; entry < a.starts[row / 2 + 1]; ++entry) {
    const auto value = a.value(entry);
    const Index column = 2 * Index{a.columns[entry]};
    take(imaginary ? value.imag() : value.real(), column);
    take(imaginary ? value.real() : -value.imag(), column + 1);
  }
}

// Banded factors fill their band, which must be thin or mostly full already.
std::optional<Band> useful_band_of(const Compressed& a) {
  constexpr Index kMostThinDiagonals = 65;
  Band band;
  for (Index i = 0; i < a.rows; ++i) {
    if (a.starts[i] == a.starts[i + 1]) continue;
    band = {std::max(band.lower, i - a.columns[a.starts[i]]),
            std::max(band.upper, a.columns[a.starts[i + 1] - 1] - i)};
  }
  const bool pays = band.diagonals() <= kMostThinDiagonals || band.diagonals() * a.rows <= 4 * a.entries();
  return pays && band.is_narrow_in(a.rows) && variants().takes_short_cuts ? std::optional(band)
                                                                          : std::nullopt;
}

}  // namespace

SparseCoefficients::SparseCoefficients(std::shared_ptr<const Compressed> a, int threads)
    : a_(std::move(a)), adjoint_(a_->adjoint()), threads_(threads), band_(useful_band_of(*a_)) {}

// MUMPS has no Hermitian factors.
Offers SparseCoefficients::offers() const {
  return {
      .cholesky = !type().is_complex, .fp64_cholesky = !type().is_complex, .banded_lu = band_.has_value()};
}

bool SparseCoefficients::reuse_analysis_of(const SparseCoefficients& earlier) {
  const Compressed& old = *earlier.a_;
  if (old.rows != rows()) return false;
  for (Index i = 0; i < rows(); ++i) {
    // An ordering counts on the diagonal that it saw.
    if (!std::ranges::includes(old.columns_of(i), a_->columns_of(i)) ||
        (a_->at(i, i) == 0.0 && old.at(i, i) != 0.0))
      return false;
  }
  shared_->order = earlier.shared_->order;
  return true;
}

// Estimated as the largest frontal matrix of a 3-D grid. Flatter problems are cheaper still to factor.
Index SparseCoefficients::equivalent_order() const {
  return type().parts() * std::lround(std::pow(static_cast<double>(rows()), 2.0 / 3));
}

Index SparseCoefficients::longest_row(Side side) const {
  const Compressed& a = oriented(side);
  Index longest = 0;
  for (Index i = 0; i < a.rows; ++i) longest = std::max(longest, a.starts[i + 1] - a.starts[i]);
  return longest * a.type.parts();
}

Magnitudes SparseCoefficients::magnitudes(Side side, const double* weights) {
  const Compressed& a = oriented(side);
  const Index parts = a.type.parts();
  Magnitudes result{std::vector<double>(a.rows * parts), std::vector<double>(a.rows * parts)};
  for_rows(a, threads_, [&](Index row) {
    for (Index entry = a.starts[row / parts]; entry < a.starts[row / parts + 1]; ++entry) {
      const auto value = a.value(entry);
      const double size = (a.type.is_complex ? modulus(value.real(), value.imag()) : std::abs(value.real())) *
                          (weights == nullptr ? 1 : weights[a.columns[entry] * parts + row % parts]);
      result.maxima[row] = std::max(result.maxima[row], size);
      result.sums[row] += size;
    }
  });
  return result;
}

std::vector<double> SparseCoefficients::vector_of(const auto& entry_at) const {
  std::vector<double> parts;
  for (Index i = 0; i < rows(); ++i) {
    const std::complex<double> entry = entry_at(i);
    parts.push_back(entry.real());
    if (type().is_complex) parts.push_back(entry.imag());
  }
  return parts;
}

std::vector<double> SparseCoefficients::diagonal() {
  return vector_of([&](Index i) { return a_->at(i, i); });
}

std::vector<double> SparseCoefficients::column(Side side, Index index) {
  return vector_of([&](Index i) { return oriented(side).at(i, index); });
}

void SparseCoefficients::multiply(Side side, View x, Block y) {
  const Compressed& a = oriented(side);
  for (Index k = 0; k < x.columns; ++k) {
    for_rows(a, threads_, [&](Index row) {
      double sum = 0;
      for_terms(a, row, [&](double value, Index column) { sum += value * x(column, k); });
      y(row, k) = sum;
    });
  }
}

void SparseCoefficients::multiply_with_sizes(Side side, View x, Block y, Block sizes) {
  const Compressed& a = oriented(side);
  for (Index k = 0; k < x.columns; ++k) {
    for_rows(a, threads_, [&](Index row) {
      double sum = 0;
      double size = 0;
      for_terms(a, row, [&](double value, Index column) {
        const double term = value * x(column, k);
        sum += term;
        size += std::abs(term);
      });
      y(row, k) = sum;
      sizes(row, k) = size;
    });
  }
}

void SparseCoefficients::multiply_doubled(Side side, View x, Block y) {
  const Compressed& a = oriented(side);
  for_rows(a, threads_, [&](Index row) {
    DoubleDouble sum;
    for_terms(a, row, [&](double value, Index column) { sum = sum + exact_product(value, x(column, 0)); });
    y(row, 0) = sum.high;
    y(row, 1) = sum.low;
  });
}

std::unique_ptr<Coefficients> SparseCoefficients::scaled_copy(const std::vector<double>& rows,
                                                              const std::vector<double>& columns) {
  auto copy = std::make_shared<Compressed>(*a_);
  copy->type.is_single = false;
  const Index parts = type().parts();
  a_->for_each([&](Index i, Index j, Index entry) {
    for (double& part : std::span(copy->parts).subspan(entry * parts, parts))
      part = scaled(part, rows[i], columns[j]);
  });
  auto result = std::make_unique<SparseCoefficients>(std::move(copy), threads_);
  result->shared_ = shared_;
  result->band_ = band_;
  return result;
}

const std::vector<int>& SparseCoefficients::order() {
  auto& order = shared_->order;
  if (!order) order = elimination_order(*a_, adjoint_);
  return *order;
}

std::unique_ptr<Factors> SparseCoefficients::factor(const Rung& rung, Scaling scaling, const Report& report) {
  if (rung.decomposition == Decomposition::kBandedLu && band_) {
    const Band band = band_->oriented(rung.side);
    shared_->factor_bytes = band.factor_bytes(rows(), type());
    const auto at = [&](Index i, Index j) { return oriented(rung.side).at(i, j); };
    return factor_banded({rows(), type(), band, at}, scaling);
  }
  const SparseJob job{.scaling = scaling,
                      .order = order(),
                      .single = rung.factor != Factor::kFp64,
                      .positive_definite = rung.decomposition == Decomposition::kCholesky,
                      .threads = threads_};
  auto factors = factor_with_mumps(oriented(rung.side), job, report);
  if (factors) shared_->factor_bytes = factors->bytes();
  return factors;
}

double SparseCoefficients::share_of_dense_work() {
  return forecast_operations(*a_, order()) / (2 * std::pow(static_cast<double>(rows()), 3) / 3);
}

}  // namespace headroom::linear

#include "linear/band/band.hpp"

#include <algorithm>
#include <vector>

#include "linear/dense/cpu/square.hpp"
#include "linear/scaling.hpp"

namespace headroom::linear {
namespace {

using blas::for_lapack;
using blas::narrow;

/// A tridiagonal matrix has routines of its own, which do not call BLAS for each row.
template <class T>
class BandedLu final : public Factors {
 public:
  BandedLu(const BandedMatrix& a, Scaling scaling)
      : n_(narrow(a.rows)),
        is_tridiagonal_(a.band.lower <= 1 && a.band.upper <= 1),
        lower_(is_tridiagonal_ ? 1 : narrow(a.band.lower)),
        upper_(is_tridiagonal_ ? 1 : narrow(a.band.upper)),
        height_(2 * lower_ + upper_ + 1),
        memory_(a.rows * height_, "banded factors"),
        pivots_(a.rows) {
    const auto scale_at = [&](const double* scales, Index i) {
      return scales == nullptr ? 1 : scales[i * a.type.parts()];
    };
    for (Index j = 0; j < a.rows; ++j) {
      for (Index i = std::max<Index>(0, j - a.band.upper); i <= std::min(a.rows - 1, j + a.band.lower); ++i) {
        const auto part = [&](double value) {
          return scaled(value, scale_at(scaling.rows, i), scale_at(scaling.columns, j));
        };
        const std::complex<double> value = a.at(i, j);
        if constexpr (kIsComplex<T>) {
          entry(i, j) = {part(value.real()), part(value.imag())};
        } else {
          entry(i, j) = part(value.real());
        }
      }
    }
    const blas::ThreadScope scope(1, height_);
    zero_pivot_ =
        0 != (is_tridiagonal_
                  ? pick<T>(nullptr, LAPACKE_dgttrf_work, nullptr, LAPACKE_zgttrf_work)(
                        n_, diagonal(0), diagonal(1), diagonal(2), diagonal(3), pivots_.data())
                  : pick<T>(nullptr, LAPACKE_dgbtrf_work, nullptr, LAPACKE_zgbtrf_work)(
                        LAPACK_COL_MAJOR, n_, n_, lower_, upper_, diagonal(0), height_, pivots_.data()));
  }

  void solve(Side side, View b, Block x) override {
    const blas::ThreadScope scope(1, height_);
    std::copy_n(b.data, b.rows * b.columns, x.data);
    const char operation = side == Side::kPlain ? 'N' : 'C';
    auto* unknowns = for_lapack(cpu::numbers_of<T>(x).data);
    if (is_tridiagonal_) {
      pick<T>(nullptr, LAPACKE_dgttrs_work, nullptr, LAPACKE_zgttrs_work)(
          LAPACK_COL_MAJOR, operation, n_, narrow(x.columns), diagonal(0), diagonal(1), diagonal(2),
          diagonal(3), pivots_.data(), unknowns, n_);
    } else {
      pick<T>(nullptr, LAPACKE_dgbtrs_work, nullptr, LAPACKE_zgbtrs_work)(
          LAPACK_COL_MAJOR, operation, n_, lower_, upper_, narrow(x.columns), diagonal(0), height_,
          pivots_.data(), unknowns, n_);
    }
  }

  [[nodiscard]] bool has_zero_pivot() const override { return zero_pivot_; }

  [[nodiscard]] Determinant determinant() override {
    Determinant product;
    for (Index i = 0; i < n_; ++i) product.multiply(entry(i, i));
    product.swap_rows(pivots_, 1);
    return product;
  }

 private:
  /// A tridiagonal matrix lies by diagonals, from the lowest, and any other by columns.
  [[nodiscard]] T& entry(Index i, Index j) const {
    return memory_
        .data()[is_tridiagonal_ ? (j - i + 1) * n_ + std::min(i, j) : j * height_ + lower_ + upper_ + i - j];
  }
  [[nodiscard]] auto* diagonal(Index which) const { return for_lapack(memory_.data() + which * n_); }

  int n_;
  bool is_tridiagonal_;
  int lower_;
  int upper_;
  int height_;
  HostBuffer<T> memory_;
  std::vector<int> pivots_;
  bool zero_pivot_ = false;
};

/// Each column is searched from its ends, down to the band that is known so far.
template <class T>
std::optional<Band> band_by_columns(MatrixView<const T> a) {
  Band band;
  for (Index j = 0; j < a.columns; ++j) {
    Index top = 0;
    while (top < j - band.upper && a(top, j) == T{}) ++top;
    Index bottom = a.rows - 1;
    while (bottom > j + band.lower && a(bottom, j) == T{}) --bottom;
    band = {std::max(band.lower, bottom - j), std::max(band.upper, j - top)};
    if (!band.is_narrow_in(a.rows)) return std::nullopt;
  }
  return band;
}

}  // namespace

std::optional<Band> narrow_band_of(const AnyView& a) {
  const Side side = is_column_major(a) ? Side::kPlain : Side::kTransposed;
  const auto band =
      (side == Side::kPlain ? a : a.adjoint()).visit([](auto typed) { return band_by_columns(typed); });
  return band ? std::optional(band->oriented(side)) : std::nullopt;
}

std::unique_ptr<Factors> factor_banded(const BandedMatrix& a, Scaling scaling) {
  require_host_memory(static_cast<double>(a.band.factor_bytes(a.rows, a.type)),
                      "a solve with banded factors");
  if (a.type.is_complex) return std::make_unique<BandedLu<std::complex<double>>>(a, scaling);
  return std::make_unique<BandedLu<double>>(a, scaling);
}

}  // namespace headroom::linear

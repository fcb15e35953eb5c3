#include <vector>

#include "linear/dense/cpu/factors.hpp"
#include "linear/dense/cpu/square.hpp"

namespace headroom::linear::cpu {
namespace {

using blas::narrow;
using blas::scalar;
constexpr blas::Triangle kLower{CblasLower, CblasNonUnit};

template <class T>
class Cholesky final : public Factors {
 public:
  Cholesky(const ScaledView& a, int threads, const Report& report)
      : threads_(threads), square_(a, report, Copied::kLowerTriangle) {}

  /// Returns whether the panel's pivots were positive.
  bool eliminate(Index first, Index end, const Report& report) {
    constexpr auto kPotrf =
        pick<T>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work, LAPACKE_cpotrf_work, LAPACKE_zpotrf_work);
    constexpr auto kTrsm = pick<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm);
    const MatrixView<T> l = square_.view();
    const int stride = narrow(l.column_stride);
    const int width = narrow(end - first);
    const Index below = l.rows - end;
    const int failed = kPotrf(LAPACK_COL_MAJOR, 'L', width, blas::for_lapack(&l(first, first)), stride);
    if (report.pivots) {
      // LAPACK leaves the pivot that failed as it is.
      std::vector<double> pivots(failed > 0 ? failed : width);
      for (Index i = 0; i < std::ssize(pivots); ++i)
        pivots[i] = std::pow(std::real(l(first + i, first + i)), i + 1 == failed ? 1 : 2);
      report.pivots(pivots);
    }
    if (failed != 0) return false;
    if (below == 0) return true;
    blas::in_shares(below, (end - first) * width, [&](Index top, Index rows) {
      kTrsm(CblasColMajor, CblasRight, CblasLower, CblasConjTrans, CblasNonUnit, narrow(rows), width,
            scalar(T{1}), &l(first, first), stride, &l(end + top, first), stride);
    });
    for_slices(below, static_cast<double>(2 * below * width), [&](Index offset, Index columns) {
      report(finished_share(below, l.rows));
      const Index left = end + offset;
      if (!blas::has_own_pool()) return update(first, width, left, columns);
      // The columns grow shorter, so threads take strips as they come free.
      constexpr Index kStrip = 96;
#pragma omp parallel for schedule(dynamic)
      for (Index j = 0; j < columns; j += kStrip)
        update(first, width, left + j, std::min(kStrip, columns - j));
    });
    return true;
  }

  void solve(Side /*side*/, View from, Block x) override {
    const auto b = numbers_of<T>(from);
    const blas::ThreadScope scope(threads_, std::max(b.rows, b.columns));
    work_.assign(b.data, b.data + b.rows * b.columns);
    const auto y = column_major(work_.data(), b.rows, b.columns);
    square_.substitute(kLower, Side::kPlain, y);
    square_.substitute(kLower, Side::kTransposed, y);
    std::ranges::copy(work_, numbers_of<T>(x).data);
  }

  [[nodiscard]] Determinant determinant() override {
    Determinant product;
    for (Index i = 0; i < square_.view().rows; ++i) product.multiply(std::norm(square_.view()(i, i)));
    return product;
  }

 private:
  /// Applies a factored panel to some columns on its right.
  void update(Index first, int width, Index left, Index columns) const {
    constexpr auto kHerk = pick<T>(cblas_ssyrk, cblas_dsyrk, cblas_cherk, cblas_zherk);
    constexpr auto kGemm = pick<T>(cblas_sgemm, cblas_dgemm, cblas_cgemm, cblas_zgemm);
    const MatrixView<T> l = square_.view();
    const int stride = narrow(l.column_stride);
    const Index under = left + columns;
    kHerk(CblasColMajor, CblasLower, CblasNoTrans, narrow(columns), width, -1, &l(left, first), stride, 1,
          &l(left, left), stride);
    if (under == l.rows) return;
    kGemm(CblasColMajor, CblasNoTrans, CblasConjTrans, narrow(l.rows - under), narrow(columns), width,
          scalar(T{-1}), &l(under, first), stride, &l(left, first), stride, scalar(T{1}), &l(under, left),
          stride);
  }

  int threads_;
  Square<T> square_;
  std::vector<T> work_;
};

template <class T>
std::unique_ptr<Factors> factor_as(const ScaledView& a, int threads, const Report& report) {
  const blas::ThreadScope scope(threads, a.matrix.rows);
  auto factors = std::make_unique<Cholesky<T>>(a, threads, report);
  for (Index first = 0; first < a.matrix.rows; first += kPanelWidth) {
    if (!factors->eliminate(first, std::min(first + kPanelWidth, a.matrix.rows), report)) return nullptr;
  }
  return factors;
}

}  // namespace

std::unique_ptr<Factors> factor_cholesky(ScaledView a, Factor factor, int threads, const Report& report) {
  // The matrix is its own adjoint, which is copied without being transposed.
  if (!is_column_major(a.matrix)) a.matrix = a.matrix.adjoint();
  const EntryType type{.is_complex = a.matrix.type.is_complex, .is_single = factor != Factor::kFp64};
  return type.visit([&]<class T>(T) { return factor_as<T>(a, threads, report); });
}

}  // namespace headroom::linear::cpu

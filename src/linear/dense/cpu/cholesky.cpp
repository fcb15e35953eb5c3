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
  Cholesky(const ScaledView& a, int threads, const Report& report) : threads_(threads), square_(a, report) {}

  /// Returns whether the panel's pivots were positive.
  bool eliminate(Index first, Index end, const Report& report) {
    constexpr auto kPotrf = pick<T>(LAPACKE_spotrf_work, nullptr, LAPACKE_cpotrf_work, nullptr);
    constexpr auto kTrsm = pick<T>(cblas_strsm, nullptr, cblas_ctrsm, nullptr);
    const MatrixView<T> l = square_.view();
    const int stride = narrow(l.column_stride);
    const int width = narrow(end - first);
    const Index below = l.rows - end;
    if (kPotrf(LAPACK_COL_MAJOR, 'L', width, blas::for_lapack(&l(first, first)), stride) != 0) return false;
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

 private:
  /// Applies a factored panel to some columns on its right.
  void update(Index first, int width, Index left, Index columns) const {
    constexpr auto kHerk = pick<T>(cblas_ssyrk, nullptr, cblas_cherk, nullptr);
    constexpr auto kGemm = pick<T>(cblas_sgemm, nullptr, cblas_cgemm, nullptr);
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

std::unique_ptr<Factors> factor_cholesky(const ScaledView& a, int threads, const Report& report) {
  return (a.matrix.type.is_complex ? factor_as<std::complex<float>> : factor_as<float>)(a, threads, report);
}

}  // namespace headroom::linear::cpu

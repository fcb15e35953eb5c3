#include <numeric>
#include <utility>
#include <vector>

#include "linear/dense/cpu/factors.hpp"
#include "linear/dense/cpu/square.hpp"

namespace headroom::linear::cpu {
namespace {

constexpr blas::Triangle kLower{CblasLower, CblasUnit};
constexpr blas::Triangle kUpper{CblasUpper, CblasNonUnit};

template <class T>
class Lu final : public Factors {
 public:
  Lu(const ScaledView& a, int threads, const Report& report)
      : n_(a.matrix.rows), threads_(threads), square_(a, report), pivots_(n_), order_(n_) {
    for (Index first = 0; first < n_; first += kPanelWidth)
      eliminate(first, std::min(first + kPanelWidth, n_), report);
    // The finished columns take all their later swaps in one visit.
#pragma omp parallel for schedule(dynamic, 16) if (n_ > kPanelWidth)
    for (Index j = 0; j < n_; ++j)
      swap_rows(&square_.view()(0, j), std::min((j / kPanelWidth + 1) * kPanelWidth, n_), n_);
    std::iota(order_.begin(), order_.end(), 0);
    swap_rows(order_.data(), 0, n_);
  }

  void solve(Side side, View from, Block to) override {
    const auto b = numbers_of<T>(from);
    const auto x = numbers_of<T>(to);
    const blas::ThreadScope scope(threads_, std::max(n_, b.columns));
    const bool plain = side == Side::kPlain;
    work_.resize(n_ * b.columns);
    const auto y = column_major(work_.data(), n_, b.columns);
    for (Index k = 0; k < b.columns; ++k) {
      for (Index i = 0; i < n_; ++i) y(i, k) = static_cast<T>(b(plain ? order_[i] : i, k));
    }
    square_.substitute(plain ? kLower : kUpper, side, y);
    square_.substitute(plain ? kUpper : kLower, side, y);
    for (Index k = 0; k < b.columns; ++k) {
      for (Index i = 0; i < n_; ++i) x(plain ? i : order_[i], k) = y(i, k);
    }
  }

  [[nodiscard]] bool has_zero_pivot() const override { return zero_pivot_; }

  [[nodiscard]] Determinant determinant() override {
    Determinant product;
    for (Index i = 0; i < n_; ++i) product.multiply(square_.view()(i, i));
    product.swap_rows(pivots_, 0);
    return product;
  }

 private:
  void swap_rows(auto* column, Index first, Index end) const {
    for (Index i = first; i < end; ++i) std::swap(column[i], column[pivots_[i]]);
  }

  /// Where BLAS has one thread, a panel is factored recursively, so that most of its work is GEMM that our
  /// own threads share.
  void factor_panel(Index first, Index end) {
    constexpr Index kNarrowest = 48;
    if (end - first <= kNarrowest || !blas::has_own_pool() || omp_get_max_threads() == 1) {
      zero_pivot_ |=
          blas::factor_panel(part(square_.view(), first, first, n_ - first, end - first), &pivots_[first]);
      for (Index i = first; i < end; ++i) pivots_[i] += blas::narrow(first) - 1;
      return;
    }
    const Index middle = std::midpoint(first, end);
    factor_panel(first, middle);
    update(first, middle, middle, end - middle);
    factor_panel(middle, end);
    swap_rows_of(first, middle - first, middle, end);
  }

  void swap_rows_of(Index left, Index columns, Index first, Index end) const {
    constexpr Index kFewSwaps = 4096;
#pragma omp parallel for if (columns * (end - first) > kFewSwaps)
    for (Index j = left; j < left + columns; ++j) swap_rows(&square_.view()(0, j), first, end);
  }

  /// Applies a factored panel to some columns on its right.
  void update(Index first, Index end, Index left, Index columns) const {
    const MatrixView<T> lu = square_.view();
    const Index width = end - first;
    swap_rows_of(left, columns, first, end);
    const auto u = part(lu, first, left, width, columns);
    blas::solve_triangle<T>(part(lu, first, first, width, width), kLower, Side::kPlain, u);
    blas::multiply<T>(-1, part(lu, end, first, n_ - end, width), u, 1,
                      part(lu, end, left, n_ - end, columns));
  }

  void eliminate(Index first, Index end, const Report& report) {
    factor_panel(first, end);
    if (report.pivots) {
      std::vector<double> sizes(end - first);
      for (Index i = first; i < end; ++i) sizes[i - first] = std::abs(square_.view()(i, i));
      report.pivots(sizes);
    }
    for_slices(n_ - end, static_cast<double>(2 * (n_ - first) * (end - first)),
               [&](Index offset, Index columns) {
                 report(finished_share(n_ - end, n_));
                 update(first, end, end + offset, columns);
               });
  }

  Index n_;
  int threads_;
  Square<T> square_;
  std::vector<int> pivots_;
  std::vector<int> order_;  ///< Row i of the factors is row order_[i] of the matrix.
  std::vector<T> work_;
  bool zero_pivot_ = false;
};

}  // namespace

std::unique_ptr<Factors> factor_lu(const ScaledView& a, Factor factor, int threads, const Report& report) {
  const blas::ThreadScope scope(threads, a.matrix.rows);
  const EntryType type{.is_complex = a.matrix.type.is_complex, .is_single = factor != Factor::kFp64};
  return type.visit(
      [&]<class T>(T) -> std::unique_ptr<Factors> { return std::make_unique<Lu<T>>(a, threads, report); });
}

}  // namespace headroom::linear::cpu

#include "linear/least_squares/triangle.hpp"

#include "headroom/error.hpp"
#include "linear/check/acceptance.hpp"

namespace headroom::linear::least_squares {
namespace {

using blas::for_lapack;
using blas::narrow;

constexpr blas::Triangle kUpper{CblasUpper, CblasNonUnit};
constexpr Index kPanel = 64;

template <class T>
constexpr auto by_type(auto real, auto complex) {
  return pick<T>(real, real, complex, complex);
}

/// With `right_adjoint`, the left vectors replace the matrix.
template <class T>
std::vector<double> singular_values(BasicMatrix<T>& square, BasicMatrix<T>* right_adjoint) {
  const int n = narrow(square.rows());
  std::vector<double> values(n);
  const int status = by_type<T>(LAPACKE_dgesdd, LAPACKE_zgesdd)(
      LAPACK_COL_MAJOR, right_adjoint == nullptr ? 'N' : 'O', n, n, for_lapack(square.data()), n,
      values.data(), nullptr, n, right_adjoint == nullptr ? nullptr : for_lapack(right_adjoint->data()), n);
  if (status < 0) throw MachineError("too little memory for the singular values");
  if (status > 0) throw NoAnswerError("the singular values did not converge");
  return values;
}

Index count_above(const std::vector<double>& values, double share) {
  return std::ranges::count_if(values, [&](double value) { return value > share * values.front(); });
}

/// Adds the upper triangle of each band's Gram matrix, made in the precision U.
template <class T, class U>
BasicMatrix<T> gram_of(const Tall<T>& tall, const Execution& execution) {
  constexpr Index kHeight = 1024;
  const Index n = tall.columns();
  // Their Gram matrices together stay smaller than the matrix.
  const int shares =
      static_cast<int>(std::clamp<Index>(tall.rows() / std::max(2 * n, kHeight), 1, execution.threads));
  std::vector<BasicMatrix<T>> sums;
  std::vector<BasicMatrix<U>> latest;
  for (int share = 0; share < shares; ++share) {
    sums.emplace_back(n, n);
    latest.emplace_back(n, n);
  }
  const auto add = [n](const auto& from, BasicMatrix<T>& to) {
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i <= j; ++i) to(i, j) += from(i, j);
    }
  };
  tall.template for_bands<U>(
      kHeight, shares, execution, [&](std::size_t share, Index, MatrixView<const U> band) {
        const bool by_columns = band.row_stride == 1;
        pick<U>(cblas_ssyrk, cblas_dsyrk, cblas_cherk, cblas_zherk)(
            CblasColMajor, CblasUpper, by_columns ? CblasConjTrans : CblasNoTrans, narrow(n),
            narrow(band.rows), 1, band.data, narrow(by_columns ? band.column_stride : band.row_stride), 0,
            latest[share].data(), narrow(n));
        add(latest[share], sums[share]);
      });
  for (int share = 1; share < shares; ++share) add(sums[share], sums[0]);
  return std::move(sums[0]);
}

}  // namespace

template <class T>
Triangle<T>::Triangle(BasicMatrix<T> r) : r_(std::move(r)), norm_(norm_of<T>(r_.view())) {}

template <class T>
void Triangle<T>::solve(Side side, MatrixView<T> x) const {
  if (x.columns > 0) blas::solve_triangle<T>(r_.view(), kUpper, side, x);
}

// The damping is rounded down to a power of two, so that right-hand sides share their factors.
template <class T>
double Triangle<T>::damped_norm(MatrixView<const T> g, double damping) {
  constexpr std::size_t kMostKept = 4;
  const int n = narrow(r_.rows());
  const int exponent = std::ilogb(damping);
  if (!damped_.contains(exponent)) {
    if (damped_.size() == kMostKept) damped_.clear();
    BasicMatrix<T> r = r_.to(Device::cpu());
    BasicMatrix<T> below(n, n);
    for (int i = 0; i < n; ++i) below(i, i) = std::ldexp(1.0, exponent);
    const int width = std::min(n, 32);
    BasicMatrix<T> blocks(width, 2 * Index{n});
    by_type<T>(LAPACKE_dtpqrt_work, LAPACKE_ztpqrt_work)(
        LAPACK_COL_MAJOR, n, n, n, width, for_lapack(r.data()), n, for_lapack(below.data()), n,
        for_lapack(blocks.data()), width, for_lapack(&blocks(0, n)));
    damped_.emplace(exponent, std::move(r));
  }
  BasicMatrix<T> weighted = converted<T>(g);
  blas::solve_triangle<T>(damped_.at(exponent).view(), kUpper, Side::kTransposed, weighted.view());
  return norm_of<T>(weighted.view());
}

template <class T>
Index Triangle<T>::rank(double share) const {
  const int n = narrow(r_.rows());
  // The estimate is in the 1-norm, and seldom more than a few times too low.
  double reciprocal = 0;
  by_type<T>(LAPACKE_dtrcon, LAPACKE_ztrcon)(LAPACK_COL_MAJOR, '1', 'U', 'N', n, for_lapack(r_.data()), n,
                                             &reciprocal);
  if (reciprocal > 16 * n * share) return n;
  BasicMatrix<T> copy = r_.to(Device::cpu());
  return count_above(singular_values<T>(copy, nullptr), share);
}

template <class T>
Truncated<T>::Truncated(const Triangle<T>& r, double share)
    : left(converted<T>(r.view())), right_adjoint(left.rows(), left.rows()) {
  values = singular_values(left, &right_adjoint);
  values.resize(count_above(values, share));
}

template <class T>
BasicMatrix<T> Truncated<T>::project(MatrixView<const T> g) const {
  BasicMatrix<T> parts(g.rows, g.columns);
  blas::multiply<T>(1, right_adjoint.view(), g, 0, parts.view());
  return converted<T>(part(parts.view(), 0, 0, rank(), g.columns));
}

template <class T>
void Truncated<T>::solve(Side side, MatrixView<T> x) const {
  const auto adjoint_of = [](const BasicMatrix<T>& matrix) {
    return converted<T>(AnyView(matrix).adjoint());
  };
  const bool plain = side == Side::kPlain;
  BasicMatrix<T> parts(x.rows, x.columns);
  blas::multiply<T>(1, plain ? adjoint_of(left).view() : right_adjoint.view(), x, 0, parts.view());
  for (Index k = 0; k < x.columns; ++k) {
    for (Index i = 0; i < x.rows; ++i) parts(i, k) = i < rank() ? parts(i, k) / values[i] : 0;
  }
  blas::multiply<T>(1, plain ? adjoint_of(right_adjoint).view() : left.view(), parts.view(), 0, x);
}

template <class T>
std::optional<Triangle<T>> factor_gram(const Tall<T>& tall, bool single, const Execution& execution) {
  using Single = std::conditional_t<kIsComplex<T>, std::complex<float>, float>;
  BasicMatrix<T> r = single ? gram_of<T, Single>(tall, execution) : gram_of<T, T>(tall, execution);
  const int n = narrow(r.rows());
  std::vector<double> diagonal(n);
  for (int i = 0; i < n; ++i) diagonal[i] = std::real(r(i, i));
  if (by_type<T>(LAPACKE_dpotrf_work, LAPACKE_zpotrf_work)(LAPACK_COL_MAJOR, 'U', n, for_lapack(r.data()),
                                                           n) != 0)
    return std::nullopt;
  for (int i = 0; i < n; ++i) {
    if (!(std::norm(r(i, i)) > 100 * answer_roundoff(single) * diagonal[i])) return std::nullopt;
  }
  return Triangle<T>(std::move(r));
}

template <class T>
Householder<T>::Householder(const Tall<T>& tall, const Execution& execution)
    : qr_(tall.rows(), tall.columns()), blocks_(kPanel, tall.columns()) {
  constexpr Index kHeight = 64;
  const Index m = qr_.rows();
  const Index n = qr_.columns();
#pragma omp parallel for if (m * n >= cpu::kSmallestParallelPass)
  for (Index top = 0; top < m; top += kHeight)
    tall.copy(top, part(qr_.view(), top, 0, std::min(kHeight, m - top), n));
  for (Index first = 0; first < n; first += kPanel) {
    execution.report(static_cast<double>(first) / static_cast<double>(n));
    const Index end = std::min(first + kPanel, n);
    by_type<T>(LAPACKE_dgeqrt3_work, LAPACKE_zgeqrt3_work)(
        LAPACK_COL_MAJOR, narrow(m - first), narrow(end - first), for_lapack(&qr_(first, first)), narrow(m),
        for_lapack(&blocks_(0, first)), kPanel);
    reflect(first, Side::kTransposed, columns_of(qr_.view(), end, n - end));
  }
}

template <class T>
void Householder<T>::reflect(Index first, Side side, MatrixView<T> c) const {
  const int width = narrow(std::min(kPanel, qr_.columns() - first));
  const Index height = qr_.rows() - first;
  const char operation = side == Side::kPlain ? 'N' : (kIsComplex<T> ? 'C' : 'T');
  BasicMatrix<T> work(width, c.columns);
  if (c.columns == 0) return;
  blas::in_shares(c.columns, 4 * height * width, [&](Index left, Index columns) {
    by_type<T>(LAPACKE_dgemqrt_work, LAPACKE_zgemqrt_work)(
        LAPACK_COL_MAJOR, 'L', operation, narrow(height), narrow(columns), width, width,
        for_lapack(&qr_.view()(first, first)), narrow(qr_.rows()), for_lapack(&blocks_.view()(0, first)),
        kPanel, for_lapack(&c(first, left)), narrow(c.column_stride), for_lapack(&work(0, left)));
  });
}

template <class T>
Triangle<T> Householder<T>::triangle() const {
  BasicMatrix<T> r(qr_.columns(), qr_.columns());
  for (Index j = 0; j < r.columns(); ++j) std::copy_n(&qr_.view()(0, j), j + 1, &r(0, j));
  return Triangle<T>(std::move(r));
}

template <class T>
void Householder<T>::multiply(Side side, MatrixView<T> c) const {
  const Index panels = ceil_div(qr_.columns(), kPanel);
  for (Index panel = 0; panel < panels; ++panel)
    reflect(kPanel * (side == Side::kPlain ? panels - 1 - panel : panel), side, c);
}

template class Triangle<double>;
template class Triangle<std::complex<double>>;
template struct Truncated<double>;
template struct Truncated<std::complex<double>>;
template class Householder<double>;
template class Householder<std::complex<double>>;
template std::optional<Triangle<double>> factor_gram(const Tall<double>&, bool, const Execution&);
template std::optional<Triangle<std::complex<double>>> factor_gram(const Tall<std::complex<double>>&, bool,
                                                                   const Execution&);

}  // namespace headroom::linear::least_squares

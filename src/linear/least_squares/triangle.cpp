#include "linear/least_squares/triangle.hpp"

#include "headroom/error.hpp"
#include "linear/dense/cpu/blas.hpp"

namespace headroom::linear::least_squares {
namespace {

using blas::for_lapack;
using blas::narrow;

constexpr blas::Triangle kUpper{CblasUpper, CblasNonUnit};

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

}  // namespace

template <class T>
Triangle<T>::Triangle(BasicMatrix<T> r) : r_(std::move(r)), norm_(norm_of<T>(r_.view())) {}

template <class T>
MatrixView<const T> Triangle<T>::view() const {
  if (r_.rows() == 0) r_ = resident_->download();
  return r_.view();
}

template <class T>
void Triangle<T>::solve(Side side, MatrixView<T> x) const {
  if (x.columns == 0) return;
  resident_ ? resident_->solve(side, x) : blas::solve_triangle<T>(view(), kUpper, side, x);
}

// The damping is rounded down to a power of two, so that right-hand sides share their factors.
template <class T>
double Triangle<T>::damped_norm(MatrixView<const T> g, double damping) {
  constexpr std::size_t kMostKept = 4;
  const int n = narrow(view().rows);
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
  const int n = narrow(view().rows);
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

template class Triangle<double>;
template class Triangle<std::complex<double>>;
template struct Truncated<double>;
template struct Truncated<std::complex<double>>;

}  // namespace headroom::linear::least_squares

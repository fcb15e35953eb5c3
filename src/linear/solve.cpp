// The public functions. They are overloads, not templates, so that matrices convert to views.
#include "headroom/solve.hpp"

#include "linear/any_solve.hpp"

namespace headroom {
namespace {

using Complex128 = std::complex<double>;
using Complex64 = std::complex<float>;

template <class T>
BasicSolution<T> solution_of(MatrixView<const T> a, MatrixView<const T> b, const SolveOptions& options) {
  BasicSolution<T> solution{.x = BasicMatrix<T>(b.rows, b.columns, b.device)};
  solution.info = linear::solve_any(a, b, solution.x.view(), options);
  return solution;
}

}  // namespace

template <class T>
BasicFactorization<T>::BasicFactorization(MatrixView<const T> a, const SolveOptions& options)
    : factors_(std::make_shared<const linear::AnyFactorization>(a, options)) {}

template <class T>
SolveInfo BasicFactorization<T>::solve_into(MatrixView<const T> b, MatrixView<T> x,
                                            const SolveCall& call) const {
  return factors_->solve_into(b, x, call);
}

template <class T>
BasicSolution<T> BasicFactorization<T>::solve(MatrixView<const T> b, const SolveCall& call) const {
  BasicSolution<T> solution{.x = BasicMatrix<T>(b.rows, b.columns, b.device)};
  solution.info = solve_into(b, solution.x.view(), call);
  return solution;
}

template <class T>
const SolveInfo& BasicFactorization<T>::info() const {
  return factors_->info();
}

template class BasicFactorization<double>;
template class BasicFactorization<float>;
template class BasicFactorization<Complex128>;
template class BasicFactorization<Complex64>;

BasicSolution<double> solve(MatrixView<const double> a, MatrixView<const double> b,
                            const SolveOptions& options) {
  return solution_of(a, b, options);
}

SolveInfo solve_into(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> x,
                     const SolveOptions& options) {
  return linear::solve_any(a, b, x, options);
}

BasicFactorization<double> factorize(MatrixView<const double> a, const SolveOptions& options) {
  return {a, options};
}

BasicSolution<float> solve(MatrixView<const float> a, MatrixView<const float> b,
                           const SolveOptions& options) {
  return solution_of(a, b, options);
}

SolveInfo solve_into(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> x,
                     const SolveOptions& options) {
  return linear::solve_any(a, b, x, options);
}

BasicFactorization<float> factorize(MatrixView<const float> a, const SolveOptions& options) {
  return {a, options};
}

BasicSolution<Complex128> solve(MatrixView<const Complex128> a, MatrixView<const Complex128> b,
                                const SolveOptions& options) {
  return solution_of(a, b, options);
}

SolveInfo solve_into(MatrixView<const Complex128> a, MatrixView<const Complex128> b, MatrixView<Complex128> x,
                     const SolveOptions& options) {
  return linear::solve_any(a, b, x, options);
}

BasicFactorization<Complex128> factorize(MatrixView<const Complex128> a, const SolveOptions& options) {
  return {a, options};
}

BasicSolution<Complex64> solve(MatrixView<const Complex64> a, MatrixView<const Complex64> b,
                               const SolveOptions& options) {
  return solution_of(a, b, options);
}

SolveInfo solve_into(MatrixView<const Complex64> a, MatrixView<const Complex64> b, MatrixView<Complex64> x,
                     const SolveOptions& options) {
  return linear::solve_any(a, b, x, options);
}

BasicFactorization<Complex64> factorize(MatrixView<const Complex64> a, const SolveOptions& options) {
  return {a, options};
}

}  // namespace headroom

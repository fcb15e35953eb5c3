// The public functions.
#include "headroom/sparse.hpp"

#include "linear/sparse/any_sparse.hpp"

namespace headroom {

template <class T>
BasicSparseSolution<T> solve(const BasicSparseMatrix<T>& a, std::type_identity_t<MatrixView<const T>> b,
                             const SolveOptions& options, Storage storage) {
  BasicSparseSolution<T> solution{.x = BasicMatrix<T>(b.rows, b.columns, b.device)};
  solution.info =
      linear::solve_sparse(linear::share(coordinates_of(a)), b, solution.x.view(), options, storage);
  return solution;
}

template <class T>
BasicSparseFactorization<T>::BasicSparseFactorization(const BasicSparseMatrix<T>& a,
                                                      const SolveOptions& options, Storage storage)
    : factors_(std::make_shared<const linear::AnySparseFactorization>(linear::share(coordinates_of(a)),
                                                                      options, storage)) {}

template <class T>
SparseSolveInfo BasicSparseFactorization<T>::solve_into(MatrixView<const T> b, MatrixView<T> x,
                                                        const SolveCall& call) const {
  return factors_->solve_into(b, x, call);
}

template <class T>
BasicSparseSolution<T> BasicSparseFactorization<T>::solve(MatrixView<const T> b,
                                                          const SolveCall& call) const {
  BasicSparseSolution<T> solution{.x = BasicMatrix<T>(b.rows, b.columns, b.device)};
  solution.info = solve_into(b, solution.x.view(), call);
  return solution;
}

template <class T>
const SparseSolveInfo& BasicSparseFactorization<T>::info() const {
  return factors_->info();
}

using Complex128 = std::complex<double>;
using Complex64 = std::complex<float>;

template class BasicSparseFactorization<double>;
template class BasicSparseFactorization<float>;
template class BasicSparseFactorization<Complex128>;
template class BasicSparseFactorization<Complex64>;

template SparseSolution solve(const SparseMatrix&, MatrixView<const double>, const SolveOptions&, Storage);
template BasicSparseSolution<float> solve(const BasicSparseMatrix<float>&, MatrixView<const float>,
                                          const SolveOptions&, Storage);
template BasicSparseSolution<Complex128> solve(const BasicSparseMatrix<Complex128>&,
                                               MatrixView<const Complex128>, const SolveOptions&, Storage);
template BasicSparseSolution<Complex64> solve(const BasicSparseMatrix<Complex64>&,
                                              MatrixView<const Complex64>, const SolveOptions&, Storage);

}  // namespace headroom

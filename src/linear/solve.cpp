// The public functions, for each type of entry. They hand over to those for types known only at run time.
#include "headroom/solve.hpp"

#include "headroom/sparse.hpp"
#include "headroom/stack.hpp"
#include "linear/least_squares/least_squares.hpp"
#include "linear/sparse/any_sparse.hpp"
#include "linear/stack/any_stack.hpp"

namespace headroom {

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
LogDeterminant BasicFactorization<T>::slogdet(const SolveCall& call) const {
  return factors_->slogdet(call);
}

template <class T>
const SolveInfo& BasicFactorization<T>::info() const {
  return factors_->info();
}

template <class T>
void solve_stack(const StackView<const std::type_identity_t<T>>& a,
                 const StackView<const std::type_identity_t<T>>& b, const StackView<T>& x,
                 const SolveOptions& options, std::vector<SolveInfo>* infos) {
  linear::solve_any_stack(a, b, x, options, infos);
}

template <class T>
BasicStackFactorization<T>::BasicStackFactorization(const StackView<const T>& a, const SolveOptions& options)
    : factors_(std::make_shared<const linear::AnyStackFactorization>(a, options)) {}

template <class T>
void BasicStackFactorization<T>::solve_into(const StackView<const T>& b, const StackView<T>& x,
                                            const SolveCall& call, std::vector<SolveInfo>* infos) const {
  factors_->solve_into(b, x, call, infos);
}

template <class T>
std::vector<SolveInfo> BasicStackFactorization<T>::infos() const {
  return factors_->infos();
}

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
LogDeterminant slogdet(const BasicSparseMatrix<T>& a, const SolveOptions& options, Storage storage) {
  return linear::zero_if_singular(
      [&] { return linear::slogdet_sparse(linear::share(coordinates_of(a)), options, storage); });
}

template <class T>
LogDeterminant BasicSparseFactorization<T>::slogdet(const SolveCall& call) const {
  return factors_->slogdet(call);
}

template <class T>
void BasicSparseFactorization<T>::refactorize(const BasicSparseMatrix<T>& a, const Progress& progress) {
  factors_ = factors_->refactorized(linear::share(coordinates_of(a)), progress);
}

template <class T>
const SparseSolveInfo& BasicSparseFactorization<T>::info() const {
  return factors_->info();
}

// The dense functions are overloads, not templates, so that matrices convert to views.
// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses.
#define HEADROOM_DEFINE_SOLVERS(T)                                                                         \
  SolveInfo solve_into(MatrixView<const T> a, MatrixView<const T> b, MatrixView<T> x,                      \
                       const SolveOptions& options) {                                                      \
    return linear::solve_any(a, b, x, options);                                                            \
  }                                                                                                        \
  BasicSolution<T> solve(MatrixView<const T> a, MatrixView<const T> b, const SolveOptions& options) {      \
    BasicSolution<T> solution{.x = BasicMatrix<T>(b.rows, b.columns, b.device)};                           \
    solution.info = solve_into(a, b, solution.x.view(), options);                                          \
    return solution;                                                                                       \
  }                                                                                                        \
  BasicFactorization<T> factorize(MatrixView<const T> a, const SolveOptions& options) {                    \
    return {a, options};                                                                                   \
  }                                                                                                        \
  LogDeterminant slogdet(MatrixView<const T> a, const SolveOptions& options) {                             \
    return linear::slogdet_any(a, options);                                                                \
  }                                                                                                        \
  BasicLstsqSolution<T> lstsq(MatrixView<const T> a, MatrixView<const T> b, const LstsqOptions& options) { \
    BasicLstsqSolution<T> solution{.x = BasicMatrix<T>(a.columns, b.columns, b.device)};                   \
    solution.info = linear::fit_least_squares(a, b, solution.x.view(), options).info;                      \
    return solution;                                                                                       \
  }                                                                                                        \
  template LogDeterminant slogdet(const BasicSparseMatrix<T>&, const SolveOptions&, Storage);              \
  template void solve_stack(const StackView<const T>&, const StackView<const T>&, const StackView<T>&,     \
                            const SolveOptions&, std::vector<SolveInfo>*);                                 \
  template BasicSparseSolution<T> solve(const BasicSparseMatrix<T>&, MatrixView<const T>,                  \
                                        const SolveOptions&, Storage);                                     \
  template class BasicFactorization<T>;                                                                    \
  template class BasicStackFactorization<T>;                                                               \
  template class BasicSparseFactorization<T>;
// NOLINTEND(bugprone-macro-parentheses)

HEADROOM_DEFINE_SOLVERS(double)
HEADROOM_DEFINE_SOLVERS(float)
HEADROOM_DEFINE_SOLVERS(std::complex<double>)
HEADROOM_DEFINE_SOLVERS(std::complex<float>)

}  // namespace headroom

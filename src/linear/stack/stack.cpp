// The public functions.
#include "headroom/stack.hpp"

#include "linear/stack/any_stack.hpp"

namespace headroom {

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

#define HEADROOM_INSTANTIATE(T)                                                                        \
  template void solve_stack(const StackView<const T>&, const StackView<const T>&, const StackView<T>&, \
                            const SolveOptions&, std::vector<SolveInfo>*);                             \
  template class BasicStackFactorization<T>;

HEADROOM_INSTANTIATE(double)
HEADROOM_INSTANTIATE(float)
HEADROOM_INSTANTIATE(std::complex<double>)
HEADROOM_INSTANTIATE(std::complex<float>)

}  // namespace headroom

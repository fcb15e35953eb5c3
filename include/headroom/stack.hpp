// Many dense systems of one shape, as in an array of shape [..., rows, columns].
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "headroom/solve.hpp"

namespace headroom {

struct StackAxis {
  std::int64_t length = 0;
  std::int64_t stride = 0;  ///< In elements. It may be zero or negative.
};

/// Someone else's matrices. They are counted in C order, and a stack with no axes is one matrix.
template <class View>
struct BasicStack {
  View first;
  std::vector<StackAxis> axes;

  template <std::constructible_from<View> Other>
  operator BasicStack<Other>() const {
    return {first, axes};
  }
};

/// T is double, float, or the std::complex of either.
template <class T>
using StackView = BasicStack<MatrixView<T>>;

/// Solves and checks each system as solve_into() does. The axes of a and b broadcast to those of x, as in
/// NumPy, and x may be b itself. An error names the system, as in "system [2, 0]: ...". `infos` receives one
/// for each matrix of x.
template <class T>
void solve_stack(const StackView<const std::type_identity_t<T>>& a,
                 const StackView<const std::type_identity_t<T>>& b, const StackView<T>& x,
                 const SolveOptions& options = {}, std::vector<SolveInfo>* infos = nullptr);

namespace linear {
class AnyStackFactorization;
}

/// A BasicFactorization for each matrix of a stack, under the same rules.
template <class T>
class BasicStackFactorization {
 public:
  explicit BasicStackFactorization(const StackView<const T>& a, const SolveOptions& options = {});

  /// As solve_stack().
  void solve_into(const StackView<const T>& b, const StackView<T>& x, const SolveCall& call = {},
                  std::vector<SolveInfo>* infos = nullptr) const;

  /// What happened while factoring each matrix.
  [[nodiscard]] std::vector<SolveInfo> infos() const;

 private:
  std::shared_ptr<const linear::AnyStackFactorization> factors_;
};

using StackFactorization = BasicStackFactorization<double>;

}  // namespace headroom

// A triangle R with R'R near T'T: from the Gram matrix or by Householder's reflections.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "linear/kernels.hpp"

namespace headroom::linear::least_squares {

/// A triangle in a GPU's memory. Its vectors are on the host.
template <class T>
class ResidentTriangle {
 public:
  virtual ~ResidentTriangle() = default;

  virtual void solve(Side side, MatrixView<T> x) const = 0;
  [[nodiscard]] virtual BasicMatrix<T> download() const = 0;
};

/// Upper, with zeros below.
template <class T>
class Triangle {
 public:
  explicit Triangle(BasicMatrix<T> r);
  Triangle(std::unique_ptr<ResidentTriangle<T>> resident, double norm)
      : resident_(std::move(resident)), norm_(norm) {}

  /// Frobenius's, which is T's too.
  [[nodiscard]] double norm() const { return norm_; }
  /// In place, with R or its adjoint.
  void solve(Side side, MatrixView<T> x) const;
  /// At least |(R'R + damping^2)^(-1/2) g|, and at most twice that.
  [[nodiscard]] double damped_norm(MatrixView<const T> g, double damping);
  /// How many singular values are above this share of the largest.
  [[nodiscard]] Index rank(double share) const;
  /// On the host.
  [[nodiscard]] MatrixView<const T> view() const;

 private:
  std::unique_ptr<ResidentTriangle<T>> resident_;
  mutable BasicMatrix<T> r_;  ///< Of a resident one, empty until it is asked for.
  double norm_;
  std::map<int, BasicMatrix<T>> damped_;  ///< By the exponent of the damping.
};

/// The largest singular values of a triangle, and their vectors.
template <class T>
struct Truncated {
  std::vector<double> values;
  BasicMatrix<T> left;
  BasicMatrix<T> right_adjoint;

  Truncated(const Triangle<T>& r, double share);
  [[nodiscard]] Index rank() const { return std::ssize(values); }
  /// In place, with the pseudo-inverse of R or of its adjoint.
  void solve(Side side, MatrixView<T> x) const;
  /// The parts of g along the right vectors.
  [[nodiscard]] BasicMatrix<T> project(MatrixView<const T> g) const;
};

/// Chooses between the D and Z variants of a routine.
template <class T>
constexpr auto by_type(auto real, auto complex) {
  return pick<T>(real, real, complex, complex);
}

template <class T>
double norm_of(MatrixView<const T> x) {
  double squares = 0;
  for (Index j = 0; j < x.columns; ++j) {
    for (Index i = 0; i < x.rows; ++i) squares += std::norm(x(i, j));
  }
  return std::sqrt(squares);
}

}  // namespace headroom::linear::least_squares

// A triangle R with R'R near T'T: from the Gram matrix or by Householder's reflections.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "linear/least_squares/tall.hpp"

namespace headroom::linear::least_squares {

/// Upper, with zeros below.
template <class T>
class Triangle {
 public:
  explicit Triangle(BasicMatrix<T> r);

  /// Frobenius's, which is T's too.
  [[nodiscard]] double norm() const { return norm_; }
  /// In place, with R or its adjoint.
  void solve(Side side, MatrixView<T> x) const;
  /// At least |(R'R + damping^2)^(-1/2) g|, and at most twice that.
  [[nodiscard]] double damped_norm(MatrixView<const T> g, double damping);
  /// How many singular values are above this share of the largest.
  [[nodiscard]] Index rank(double share) const;
  [[nodiscard]] MatrixView<const T> view() const { return r_.view(); }

 private:
  BasicMatrix<T> r_;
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

/// Nothing if the Gram matrix is not clearly positive definite.
template <class T>
std::optional<Triangle<T>> factor_gram(const Tall<T>& tall, bool single, const Execution& execution);

template <class T>
class Householder {
 public:
  Householder(const Tall<T>& tall, const Execution& execution);

  [[nodiscard]] Triangle<T> triangle() const;
  /// In place, with Q or its adjoint.
  void multiply(Side side, MatrixView<T> c) const;

 private:
  void reflect(Index first, Side side, MatrixView<T> c) const;

  BasicMatrix<T> qr_;
  BasicMatrix<T> blocks_;  ///< LAPACK's T of each panel.
};

template <class T>
double norm_of(MatrixView<const T> x) {
  double squares = 0;
  for (Index j = 0; j < x.columns; ++j) {
    for (Index i = 0; i < x.rows; ++i) squares += std::norm(x(i, j));
  }
  return std::sqrt(squares);
}

}  // namespace headroom::linear::least_squares

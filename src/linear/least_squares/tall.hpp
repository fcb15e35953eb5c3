// The matrix T that a fit works on: A, or its adjoint if A is wide, above the root of the ridge times the
// identity, with its columns scaled. A long vector has an entry for each of its rows, and may lie on its
// device. A short one has an entry for each column, and lies on the host.
#pragma once

#include <complex>
#include <memory>
#include <optional>
#include <vector>

#include "linear/check/acceptance.hpp"
#include "linear/kernels.hpp"
#include "linear/least_squares/triangle.hpp"

namespace headroom::linear::least_squares {

/// How a triangle is made from the Gram matrix T'T.
enum class Gram : std::uint8_t {
  kFp32,
  kFp64,
  /// Shifted CholeskyQR (Fukaya et al., 2020): the factor of T'T plus a little preconditions T, whose own
  /// Gram matrix then mends it. That reaches a condition number of about 10^12.
  kShifted,
};

/// Householder's QR.
template <class T>
class Reflections {
 public:
  virtual ~Reflections() = default;

  [[nodiscard]] virtual Triangle<T> triangle() const = 0;
  /// In place on the host, with Q or its adjoint.
  virtual void multiply(Side side, MatrixView<T> c) const = 0;
};

struct TallParts {
  AnyView a;  ///< With no more columns than rows, on the device that works on it.
  double root_of_ridge = 0;
  std::vector<double> scales;  ///< Powers of two, one for each column.
};

template <class T>
class Tall {
 public:
  explicit Tall(TallParts parts) : parts_(std::move(parts)) {}
  virtual ~Tall() = default;

  [[nodiscard]] bool has_ridge() const { return parts_.root_of_ridge > 0; }
  [[nodiscard]] Index rows() const { return parts_.a.rows + (has_ridge() ? columns() : 0); }
  [[nodiscard]] Index columns() const { return parts_.a.columns; }
  [[nodiscard]] const std::vector<double>& scales() const { return parts_.scales; }

  /// Whether that Gram matrix is worth trying before reflections, for so many right-hand sides.
  [[nodiscard]] virtual bool is_worth(Gram gram, Index sides) const = 0;
  /// Nothing if the Gram matrix is not clearly positive definite.
  [[nodiscard]] virtual std::optional<Triangle<T>> factor_gram(Gram gram, const Execution& execution) = 0;
  [[nodiscard]] virtual std::unique_ptr<Reflections<T>> reflect(const Execution& execution) const = 0;

  /// Returns T'W for W = V - TY, and the norms of W's columns. W replaces V if `updates`. V may have fewer
  /// columns than Y, and continues with zeros.
  virtual BasicMatrix<T> pass(MatrixView<T> v, MatrixView<const T> y, bool updates,
                              std::vector<double>& norms, const Execution& execution) const = 0;

 protected:
  [[nodiscard]] const TallParts& parts() const { return parts_; }

 private:
  TallParts parts_;
};

/// A pivot that has lost all but its last two digits is rounding.
inline bool is_clearly_positive(double pivot, double diagonal, Gram gram) {
  return pivot > 100 * answer_roundoff(gram == Gram::kFp32) * diagonal;
}

class GpuTallSource {
 public:
  static constexpr Module kModule = Module::kCublas;
  static constexpr const char* kName = "least squares";

  virtual ~GpuTallSource() = default;
  /// The last argument chooses the type.
  [[nodiscard]] virtual std::unique_ptr<Tall<double>> open(TallParts parts, Kernels& kernels,
                                                           const GpuQueue& queue, double) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Tall<std::complex<double>>> open(TallParts parts, Kernels& kernels,
                                                                         const GpuQueue& queue,
                                                                         std::complex<double>) const = 0;
};

}  // namespace headroom::linear::least_squares

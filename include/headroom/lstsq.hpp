#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string>

#include "headroom/device.hpp"
#include "headroom/lane.hpp"
#include "headroom/matrix.hpp"

namespace headroom {

struct LstsqOptions {
  Device device;
  int threads = 0;  ///< 0 is all cores.
  Stream stream = nullptr;
  Lane lane;
  Progress progress;
  double ridge = 0;  ///< Adds ridge |x|^2 to what is minimised.
  /// Singular values up to this share of the largest count as zero. Without it, a matrix that is
  /// rank-deficient to FP64 precision is refused.
  std::optional<double> rcond;
};

struct LstsqInfo {
  Device device;
  double seconds = 0;
  std::string method;  ///< "fp32 gram", "fp64 gram", "shifted gram", "qr" or "svd".
  int iterations = 0;
  std::int64_t rank = 0;
  /// The least change of the scaled matrix that makes x exact, relative to its Frobenius norm, for the worst
  /// right-hand side. For a tall matrix it is Karlson and Walden's estimate.
  double backward_error = 0;
};

template <class T>
struct BasicLstsqSolution {
  BasicMatrix<T> x;  ///< Where B is.
  LstsqInfo info;
};

/// For each column of B, the x that minimises |Ax - b|, and the shortest one if A is wide. Throws
/// SingularError, which names the rank, or NoAnswerError.
BasicLstsqSolution<double> lstsq(MatrixView<const double> a, MatrixView<const double> b,
                                 const LstsqOptions& options = {});
BasicLstsqSolution<float> lstsq(MatrixView<const float> a, MatrixView<const float> b,
                                const LstsqOptions& options = {});
BasicLstsqSolution<std::complex<double>> lstsq(MatrixView<const std::complex<double>> a,
                                               MatrixView<const std::complex<double>> b,
                                               const LstsqOptions& options = {});
BasicLstsqSolution<std::complex<float>> lstsq(MatrixView<const std::complex<float>> a,
                                              MatrixView<const std::complex<float>> b,
                                              const LstsqOptions& options = {});

}  // namespace headroom

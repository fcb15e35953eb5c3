#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/device.hpp"
#include "headroom/lane.hpp"
#include "headroom/matrix.hpp"

namespace headroom {

/// The precision of the products inside the factorization. Those before kFp32 need tensor cores.
enum class Factor : std::uint8_t { kAuto, kFp8, kFp16, kBf16, kTf32, kFp16x3, kFp32, kFp64 };

/// Classic iterative refinement, or flexible GMRES preconditioned with the factors.
enum class Refine : std::uint8_t { kAuto, kClassic, kGmres };

/// kStandard is LAPACK's in FP64: each equation holds to rounding, so x is off by up to the condition times
/// 1e-16, and an FP32 answer is that one, rounded. kFull refines on with doubled-precision residuals until x
/// is right to its last digits. kBackward stops once the equations hold to the rounding of x's own type,
/// which saves FP32 data some steps and leaves x off by up to the condition times 1e-7.
enum class Accuracy : std::uint8_t { kStandard, kFull, kBackward };

/// For a matrix that is singular to FP64 precision. kAllow takes the backward-stable answer of FP64 factors,
/// unless a pivot is exactly zero.
enum class Singular : std::uint8_t { kRefuse, kAllow };

/// kUnpivotedLu is for diagonally dominant matrices, where it is as stable as kLu.
enum class Decomposition : std::uint8_t { kLu, kCholesky, kUnpivotedLu, kBandedLu };

/// The names are those of the command line: "fp16x3", "ir", "gmres".
std::string to_string(Factor factor);
std::string to_string(Refine refine);
std::string to_string(Decomposition decomposition);
Factor parse_factor(std::string_view name);
Refine parse_refine(std::string_view name);
Accuracy parse_accuracy(std::string_view name);
Singular parse_singular(std::string_view name);

struct SolveOptions {
  Device device;
  int threads = 0;  ///< 0 is all cores.
  Stream stream = nullptr;
  Lane lane;  ///< Decides the device and, unless one of its streams is given, the stream.
  Progress progress;
  Factor factor = Factor::kAuto;  ///< The first to try. FP64 follows whenever it fails.
  Refine refine = Refine::kAuto;
  Accuracy accuracy = Accuracy::kStandard;
  bool estimate_error = false;  ///< Fills in condition_estimate and forward_error_bound.
  Singular singular = Singular::kRefuse;
};

/// One factorization, and the refinement on it.
struct Attempt {
  Factor factor = Factor::kAuto;
  Decomposition decomposition = Decomposition::kLu;
  Refine refine = Refine::kAuto;
  std::string reason;   ///< Why this precision was tried.
  std::string outcome;  ///< "accepted", or why it was not.
  bool accepted = false;
  int iterations = 0;
  int predicted_iterations = 0;  ///< The forecast from its first steps.
  double seconds = 0;
  /// The worst residual over the largest that is accepted, before the first step and after each. Within a
  /// GMRES cycle it is that method's own estimate. The further steps of Accuracy::kFull are not in it.
  std::vector<double> residuals;
};

struct SolveInfo {
  Device device;
  double seconds = 0;  ///< Without the error estimates.
  Factor factor = Factor::kAuto;
  Refine refine = Refine::kAuto;
  int iterations = 0;
  /// |b - Ax| / (|A||x| + |b|) in the infinity norm, for the worst right-hand side.
  double backward_error = 0;
  /// Of the equilibrated matrix, in the infinity norm.
  std::optional<double> condition_estimate;
  /// On |x - exact| / |x| in the infinity norm, for every right-hand side.
  std::optional<double> forward_error_bound;
  std::vector<Attempt> attempts;
  std::string device_reason;  ///< Why `auto` chose the device. Empty when there was no choice to make.
  /// The largest |b - Ax| / (|A||x| + |b|) of any single equation.
  double componentwise_error = 0;
  /// Whether Singular::kAllow let a singular matrix through. x is then one of many, and has no bound.
  bool singular = false;
};

template <class T>
struct BasicSolution {
  BasicMatrix<T> x;  ///< On the device that holds b.
  SolveInfo info;
};

using Solution = BasicSolution<double>;

/// Solves AX = B to the accuracy of their type, leaving both unchanged, and returns when X is ready. An
/// answer is returned only if it passed the acceptance rule: otherwise this throws SingularError or
/// NoAnswerError.
Solution solve(MatrixView<const double> a, MatrixView<const double> b, const SolveOptions& options = {});
BasicSolution<float> solve(MatrixView<const float> a, MatrixView<const float> b,
                           const SolveOptions& options = {});
BasicSolution<std::complex<double>> solve(MatrixView<const std::complex<double>> a,
                                          MatrixView<const std::complex<double>> b,
                                          const SolveOptions& options = {});
BasicSolution<std::complex<float>> solve(MatrixView<const std::complex<float>> a,
                                         MatrixView<const std::complex<float>> b,
                                         const SolveOptions& options = {});

/// The same, into the caller's memory, which may be b's.
SolveInfo solve_into(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> x,
                     const SolveOptions& options = {});
SolveInfo solve_into(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> x,
                     const SolveOptions& options = {});
SolveInfo solve_into(MatrixView<const std::complex<double>> a, MatrixView<const std::complex<double>> b,
                     MatrixView<std::complex<double>> x, const SolveOptions& options = {});
SolveInfo solve_into(MatrixView<const std::complex<float>> a, MatrixView<const std::complex<float>> b,
                     MatrixView<std::complex<float>> x, const SolveOptions& options = {});

/// The determinant is sign * exp(log_abs), as in NumPy. An exactly zero pivot gives 0 and minus infinity.
struct LogDeterminant {
  std::complex<double> sign = 1;
  double log_abs = 0;
};

/// From FP64 factors, whatever the type. Of the options, only those that say where to run count.
LogDeterminant slogdet(MatrixView<const double> a, const SolveOptions& options = {});
LogDeterminant slogdet(MatrixView<const float> a, const SolveOptions& options = {});
LogDeterminant slogdet(MatrixView<const std::complex<double>> a, const SolveOptions& options = {});
LogDeterminant slogdet(MatrixView<const std::complex<float>> a, const SolveOptions& options = {});

/// What may differ between the solves of one Factorization.
struct SolveCall {
  bool transposed = false;       ///< Solve with the transpose of A.
  bool conjugated = false;       ///< Solve with the conjugate of A, or of its transpose.
  std::optional<Stream> stream;  ///< By default the factorization's.
  Progress progress;
};

namespace linear {
class AnyFactorization;
}

/// Factors for many solves. Refinement reads A, so its memory must stay valid and unchanged meanwhile.
/// Calls from several threads take turns.
template <class T>
class BasicFactorization {
 public:
  /// As factorize().
  BasicFactorization(MatrixView<const T> a, const SolveOptions& options);

  [[nodiscard]] BasicSolution<T> solve(MatrixView<const T> b, const SolveCall& call = {}) const;
  SolveInfo solve_into(MatrixView<const T> b, MatrixView<T> x, const SolveCall& call = {}) const;

  /// It needs FP64 factors, which later solves then use unless a precision was asked for.
  [[nodiscard]] LogDeterminant slogdet(const SolveCall& call = {}) const;

  /// What happened while factoring.
  [[nodiscard]] const SolveInfo& info() const;

 private:
  std::shared_ptr<const linear::AnyFactorization> factors_;
};

using Factorization = BasicFactorization<double>;

/// Throws SingularError for a singular matrix, unless the options allow one.
Factorization factorize(MatrixView<const double> a, const SolveOptions& options = {});
BasicFactorization<float> factorize(MatrixView<const float> a, const SolveOptions& options = {});
BasicFactorization<std::complex<double>> factorize(MatrixView<const std::complex<double>> a,
                                                   const SolveOptions& options = {});
BasicFactorization<std::complex<float>> factorize(MatrixView<const std::complex<float>> a,
                                                  const SolveOptions& options = {});

}  // namespace headroom

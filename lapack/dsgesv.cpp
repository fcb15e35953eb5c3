// LAPACK's DSGESV on Headroom's solver. docs/solve.md has the contract.
#include <cblas.h>
#include <lapack.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <optional>
#include <string_view>

#include "base/forks.hpp"
#include "headroom/error.hpp"
#include "headroom/solve.hpp"
#include "linear/dense/cpu/threads.hpp"
#include "linear/dense/variants.hpp"
#include "runtime/memory/memory_limit.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): Fortran's name. A program may define its own.
extern "C" void xerbla_(const char* routine, const int* argument, std::size_t routine_length);

namespace headroom::lapack {
namespace {

// The values of ITER that say why FP64 factors were taken.
constexpr int kOwnReasons = -1;
constexpr int kFactorizationFailed = -3;
constexpr int kRefinementFailed = -31;

// LAPACKE's INFO for a lack of memory. LAPACK itself has none.
constexpr int kNoMemory = -1010;

// From this order on, Headroom's acceptance rule implies LAPACK's.
constexpr int kSameToleranceOrder = 64;

struct Call {
  int n;
  int nrhs;
  double* a;
  int lda;
  int* ipiv;
  const double* b;
  int ldb;
  double* x;
  int ldx;
  double* work;

  template <class T>
  [[nodiscard]] MatrixView<T> view(T* data, int columns, int leading) const {
    return {.data = data, .rows = n, .columns = columns, .column_stride = leading};
  }

  void copy_b(double* to, int leading) const { LAPACK_dlacpy("A", &n, &nrhs, b, &ldb, to, &leading); }
};

/// The position of the first bad argument, or 0.
int bad_argument(const Call& call) {
  const int least = std::max(1, call.n);
  if (call.n < 0) return 1;
  if (call.nrhs < 0) return 2;
  if (call.lda < least) return 4;
  if (call.ldb < least) return 7;
  return call.ldx < least ? 9 : 0;
}

bool meets_lapacks_rule(const Call& call) {
  const int n = call.n;
  if (n >= kSameToleranceOrder || call.nrhs == 0) return true;
  const double tolerance = std::sqrt(n) * 0x1p-53 * LAPACK_dlange("I", &n, &n, call.a, &call.lda, call.work);
  const auto largest = [n](const double* v) { return std::abs(v[cblas_idamax(n, v, 1)]); };
  call.copy_b(call.work, n);
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, call.nrhs, n, -1, call.a, call.lda, call.x,
              call.ldx, 1, call.work, n);
  for (std::ptrdiff_t column = 0; column < call.nrhs; ++column) {
    if (!(largest(call.work + column * n) <= tolerance * largest(call.x + column * call.ldx))) return false;
  }
  return true;
}

struct Outcome {
  int iter;
  bool has_answer = false;
};

Outcome try_headroom(const Call& call) noexcept {
  try {
    // FP64 factors would have to be made twice, to fill A and IPIV.
    const linear::WithoutShortCuts always_refined;
    const SolveInfo info =
        solve_into(call.view(call.a, call.n, call.lda), call.view(call.b, call.nrhs, call.ldb),
                   call.view(call.x, call.nrhs, call.ldx));
    if (!meets_lapacks_rule(call)) return {.iter = kRefinementFailed};
    if (info.factor != Factor::kFp64) return {.iter = std::max(info.iterations, 0), .has_answer = true};
    return {.iter = info.attempts.size() > 1 ? kRefinementFailed : kOwnReasons, .has_answer = true};
  } catch (const SingularError&) {
    return {.iter = kFactorizationFailed};
  } catch (const NoAnswerError&) {
    return {.iter = kRefinementFailed};
  } catch (...) {
    return {.iter = kOwnReasons};
  }
}

/// Leaves FP64 factors in A and IPIV, and returns INFO.
int fall_back(const Call& call, bool has_answer) {
  int info = 0;
  LAPACK_dgetrf(&call.n, &call.n, call.a, &call.lda, call.ipiv, &info);
  if (info != 0 || has_answer) return info;
  call.copy_b(call.x, call.ldx);
  LAPACK_dgetrs("N", &call.n, &call.nrhs, call.a, &call.lda, call.ipiv, call.x, &call.ldx, &info);
  return info;
}

int refuse(const Call& call, const char* cause) {
  std::fprintf(stderr, "headroom: dsgesv: %s\n", cause);
  for (std::ptrdiff_t column = 0; column < call.nrhs; ++column)
    std::fill_n(call.x + column * call.ldx, call.n, NAN);
  return kNoMemory;
}

int run(const Call& call, int& iter) {
  iter = 0;
  if (const int argument = bad_argument(call); argument != 0) {
    constexpr std::string_view kName = "DSGESV";
    xerbla_(kName.data(), &argument, kName.size());
    return -argument;
  }
  if (call.n == 0) return 0;
  const ForkDelay delay;
  std::optional<linear::blas::ThreadScope> room_for_lapack;
  try {
    if (std::isfinite(memory_limit())) room_for_lapack.emplace(0, call.n);
  } catch (const std::exception& error) {
    return refuse(call, error.what());
  }
  const Outcome outcome = try_headroom(call);
  iter = outcome.iter;
  if (iter < 0) return fall_back(call, outcome.has_answer);
  for (int row = 0; row < call.n; ++row) call.ipiv[row] = row + 1;
  return 0;
}

}  // namespace
}  // namespace headroom::lapack

// lapack.h declares this, so the compiler checks the signature.
extern "C" void dsgesv_(const int* n, const int* nrhs, double* a, const int* lda, int* ipiv, const double* b,
                        const int* ldb, double* x, const int* ldx, double* work, float* /*swork*/, int* iter,
                        int* info) {
  *info = headroom::lapack::run({*n, *nrhs, a, *lda, ipiv, b, *ldb, x, *ldx, work}, *iter);
}

// The ways to FP64 factors on the CPU: at once, by Cholesky, in a band, and after many solves.
#include <gmock/gmock.h>

#include <cmath>

#include "base/random.hpp"
#include "headroom/sparse.hpp"
#include "linear/dense/variants.hpp"
#include "linear/spectra.hpp"
#include "linear/systems.hpp"
#include "support/errors.hpp"
#include "support/property.hpp"

namespace headroom::linear {
namespace {

using test::expect_accepted;
using test::matrix_of;
using testing::HasSubstr;

SolveOptions on_cpu() { return {.device = Device::cpu()}; }

Matrix gaussian_kernel(Index n, double jitter) {
  return matrix_of(n, [&](Index i, Index j) {
    return std::exp(-std::pow(3 * (random_uniform(1, i) - random_uniform(1, j)), 2)) + (i == j ? jitter : 0);
  });
}

TEST(Fp64Factors, ComeFirstForASmallSystem) {
  const SolveInfo info = expect_accepted(uniform_matrix(200, 200, 1), on_cpu());
  ASSERT_EQ(info.attempts.size(), 1);
  EXPECT_EQ(info.factor, Factor::kFp64);
}

TEST(Fp64Factors, OfACovarianceAreCholeskysAfterAnAttemptThatIsDroppedEarly) {
  const SolveInfo info = expect_accepted(gaussian_kernel(900, 1e-9), on_cpu(), 2);
  ASSERT_EQ(info.attempts.size(), 2);
  EXPECT_THAT(info.attempts[0].outcome, HasSubstr("dropped after"));
  EXPECT_EQ(info.attempts[1].factor, Factor::kFp64);
  EXPECT_EQ(info.attempts[1].decomposition, Decomposition::kCholesky);
}

TEST(Fp64Factors, FollowSoonWherePivotsFallSteadilyAndOnlyThere) {
  const Matrix a = general_matrix(800, Spectrum::kGeometric, 1e12, 1);
  EXPECT_THAT(expect_accepted(a, on_cpu()).attempts.front().outcome, HasSubstr("dropped after 384 columns"));
  EXPECT_EQ(expect_accepted(general_matrix(800, Spectrum::kGeometric, 1e5, 1), on_cpu()).factor,
            Factor::kFp32);
}

TEST(Fp64Factors, OfAnIndefiniteMatrixAreNotNeeded) {
  const Matrix a = matrix_of(800, [](Index i, Index j) { return i == j ? 1 : random_uniform(i + j, i * j); });
  EXPECT_EQ(expect_accepted(a, on_cpu()).factor, Factor::kFp32);
}

// Either triangle alone is that of a regular matrix.
TEST(Fp64Factors, OfOneTriangleDoNotHideASingularMatrix) {
  Matrix a = matrix_of(50, [](Index i, Index j) { return i == j ? 1 : 0; });
  a(0, 1) = 1 + 0x1p-36;
  a(1, 0) = 1 - 0x1p-36;
  a(1, 1) = a(0, 1) * a(1, 0);
  const WithoutShortCuts not_banded;
  for (const View side : {View(a), transposed(View(a))})
    EXPECT_THROW(solve(side, test::row_sums(side), {.device = Device::cpu(), .factor = Factor::kFp64}),
                 SingularError);
}

TEST(Fp64Factors, OfAHermitianMatrixAreCholeskysInEitherLayout) {
  constexpr Index kN = 420;
  BasicMatrix<std::complex<double>> a(kN, kN);
  for (Index i = 0; i < kN; ++i) {
    for (Index j = 0; j <= i; ++j) {
      a(i, j) = i == j ? 60 : std::complex(random_uniform(i, j), random_uniform(j, i));
      a(j, i) = std::conj(a(i, j));
    }
  }
  const auto b = converted<std::complex<double>>(uniform_matrix(kN, 2, 1));
  for (const auto side : {a.view(), transposed(a.view())}) {
    const auto [x, info] = solve(side, b, {.device = Device::cpu(), .factor = Factor::kFp64});
    EXPECT_EQ(info.attempts.back().decomposition, Decomposition::kCholesky);
    EXPECT_LE(info.iterations, 1);
    EXPECT_TRUE(check_solution(side, b, x).passed);
  }
}

TEST(Fp64Factors, ReplaceKeptOnesOnceThatPaysAndSurviveACancellation) {
  for (const Matrix& a : {uniform_matrix(700, 700, 1), gaussian_kernel(700, 0.1)}) {
    const Factorization factors = factorize(a, on_cpu());
    const Matrix b = uniform_matrix(700, 1, 2);
    EXPECT_EQ(factors.solve(b).info.factor, Factor::kFp32);
    const Progress stop = [](double /*share*/) { return false; };
    EXPECT_THROW(std::ignore = factors.solve(uniform_matrix(700, 200, 3), {.progress = stop}), Cancelled);
    EXPECT_EQ(factors.solve(b).info.factor, Factor::kFp32);
    for (int call = 0; call < 8; ++call) EXPECT_TRUE(check_solution(a, b, factors.solve(b).x).passed);
    const auto [x, info] = factors.solve(b, {.transposed = true});
    EXPECT_EQ(info.factor, Factor::kFp64);
    EXPECT_EQ(info.attempts.back().decomposition, factors.info().attempts.back().decomposition);
    EXPECT_TRUE(check_solution(transposed(a.view()), b, x).passed);
  }
}

template <class T>
void expect_banded_factors_to_agree_with_full_ones() {
  test::expect_property([] {
    const auto lower = *rc::gen::element<Index>(0, 1, 1, 2, 5);
    const auto upper = *rc::gen::element<Index>(0, 1, 1, 3);
    const auto n = *rc::gen::inRange<Index>(72, 130);
    const auto seed = *rc::gen::arbitrary<std::uint32_t>();
    const SolveCall call{*rc::gen::element(false, true), *rc::gen::element(false, true)};
    BasicMatrix<T> a(n, n);
    BasicSparseMatrix<T> sparse{.rows = n, .columns = n};
    for (Index i = 0; i < n; ++i) {
      for (Index j = std::max<Index>(0, i - lower); j <= std::min(n - 1, i + upper); ++j) {
        a(i, j) = static_cast<T>(random_uniform(seed, i * n + j) + (i == j ? 4 : 0));
        if constexpr (kIsComplex<T>) a(i, j).imag(random_uniform(seed + 1, i * n + j));
        // Columns of unlike sizes make it pivot.
        sparse.add(i, j, a(i, j) *= j % 3 == 0 ? 8 : 1);
      }
    }
    const auto b = converted<T>(uniform_matrix(n, 2, seed));
    const auto full = [&] {
      const WithoutShortCuts ladder;
      return factorize(a, on_cpu()).solve(b, call).x;
    }();
    const auto expect_same = [&](const auto& solution) {
      RC_ASSERT(solution.info.attempts.back().decomposition == Decomposition::kBandedLu);
      for (Index i = 0; i < 2 * n; ++i)
        RC_ASSERT(std::abs(solution.x.data()[i] - full.data()[i]) <= (sizeof(T) == 4 ? 1e-6 : 1e-13));
    };
    expect_same(factorize(a, on_cpu()).solve(b, call));
    expect_same(factorize(sparse, {}, Storage::kSparse).solve(b, call));
  });
}

TEST(BandedFactors, AgreeWithFullOnes) {
  expect_banded_factors_to_agree_with_full_ones<float>();
  expect_banded_factors_to_agree_with_full_ones<std::complex<double>>();
}

TEST(BandedFactors, PivotPastAnEmptyDiagonalAndFindASingularMatrix) {
  const auto chain = [](Index n) {
    return matrix_of(n, [](Index i, Index j) { return std::abs(i - j) == 1 ? 1 : 0; });
  };
  EXPECT_EQ(expect_accepted(transposed(chain(200).view()), on_cpu()).attempts[0].decomposition,
            Decomposition::kBandedLu);
  EXPECT_THROW(factorize(chain(201), on_cpu()), SingularError);
}

}  // namespace
}  // namespace headroom::linear

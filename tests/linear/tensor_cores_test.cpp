// The GPU's own factorization, at sizes where its products, strips and panels all come into play.
#include <gtest/gtest.h>

#include <cstdlib>

#include "linear/check/reference.hpp"
#include "linear/dense/variants.hpp"
#include "linear/generate.hpp"
#include "linear/spectra.hpp"
#include "linear/systems.hpp"
#include "runtime/gpu_runtime.hpp"
#include "runtime/memory/gpu_memory_gauge.hpp"
#include "support/machine.hpp"

namespace headroom::linear {
namespace {

SolveInfo solve_checked(const Matrix& a, Factor factor = Factor::kAuto) {
  const Matrix b = uniform_matrix(a.rows(), 1, 2);
  const Solution solution = solve(a, b, {.device = Device::gpu(), .factor = factor});
  EXPECT_TRUE(check_solution(a, b, solution.x).passed);
  return solution.info;
}

TEST(TensorCores, EveryPrecisionSolvesAnEasyMatrixWithoutClimbing) {
  HEADROOM_NEEDS_GPU();
  const Matrix a = dominant_matrix(2500, 1);
  for (const Factor factor : {Factor::kFp8, Factor::kFp16, Factor::kBf16, Factor::kTf32, Factor::kFp16x3}) {
    if (factor == Factor::kFp8 && gpu_info(0).compute_capability < 89) continue;
    const SolveInfo info = solve_checked(a, factor);
    EXPECT_EQ(info.factor, factor);
    EXPECT_LE(info.iterations, 4) << to_string(factor);
  }
  EXPECT_EQ(solve_checked(a).factor, Factor::kFp16);
}

TEST(TensorCores, ThreeProductsAreAsGoodAsFp32AndOneIsNot) {
  HEADROOM_NEEDS_GPU();
  const Matrix a = uniform_matrix(3000, 3000, 1);
  const int fp32_steps = solve_checked(a, Factor::kFp32).iterations;
  EXPECT_LE(solve_checked(a, Factor::kFp16x3).iterations, fp32_steps + 1);
  const SolveInfo single = solve_checked(a, Factor::kFp16);
  EXPECT_EQ(single.factor, Factor::kFp16);
  EXPECT_GT(single.iterations, fp32_steps + 1);
}

TEST(TensorCores, CholeskyRunsOnThemToo) {
  HEADROOM_NEEDS_GPU();
  const SolveInfo info = solve_checked(positive_definite_matrix(2500, Spectrum::kArithmetic, 1e4, 1));
  ASSERT_EQ(info.attempts.size(), 1);
  EXPECT_EQ(info.attempts[0].decomposition, Decomposition::kCholesky);
  EXPECT_LE(info.iterations, 4);
}

TEST(TensorCores, TallStripsPivotRight) {
  HEADROOM_NEEDS_GPU();
  const SolveInfo info = solve_checked(uniform_matrix(17000, 17000, 1));
  EXPECT_EQ(info.factor, Factor::kFp16x3);
  EXPECT_LE(info.iterations, 8);
}

// Barely dominant and far from diagonal, so that a wrong multiplier would cost steps.
TEST(TensorCores, DominantMatricesNeedNoPivoting) {
  HEADROOM_NEEDS_GPU();
  const WithoutShortCuts ladder;
  for (const Index n : {100, 300, 2500}) {
    Matrix a = uniform_matrix(n, n, 1);
    for (Index i = 0; i < n; ++i) {
      double sum = 0;
      for (Index j = 0; j < n; ++j) sum += std::abs(a.view()(i, j));
      a.view()(i, i) = (i % 3 == 0 ? -1.001 : 1.001) * sum;
    }
    const SolveInfo info = solve_checked(a, Factor::kFp16x3);
    ASSERT_EQ(info.attempts.size(), 1);
    EXPECT_EQ(info.attempts[0].decomposition, Decomposition::kUnpivotedLu);
    EXPECT_LE(info.iterations, 2) << n;
  }
}

TEST(TensorCores, LookAheadCostsNoSteps) {
  HEADROOM_NEEDS_GPU();
  const Matrix a = general_matrix(2700, Spectrum::kGeometric, 2, 1);
  for (const Factor factor : {Factor::kFp16, Factor::kTf32, Factor::kFp16x3}) {
    const int steps = solve_checked(a, factor).iterations;
    variants() = {.smallest_look_ahead_order = 0};
    const SolveInfo info = solve_checked(a, factor);
    variants() = {};
    EXPECT_EQ(info.factor, factor);
    EXPECT_LE(info.iterations, steps + 1) << to_string(factor);
  }
}

TEST(TensorCores, LookAheadServesEveryDecompositionAndScalar) {
  HEADROOM_NEEDS_GPU();
  constexpr Index kN = 2700;
  const auto expect_quick = [](const auto& a, Factor factor, Decomposition decomposition, int most_steps) {
    using T = std::remove_cvref_t<decltype(*a.data())>;
    const auto b = converted<T>(uniform_matrix(kN, 1, 2));
    for (const Index smallest : {Index{0}, 2 * kN}) {
      variants() = {.smallest_look_ahead_order = smallest};
      const auto [x, info] = solve(a, b, {.device = Device::gpu(), .factor = factor});
      variants() = {};
      EXPECT_TRUE(check_solution(a, b, x).passed);
      ASSERT_EQ(info.attempts.size(), 1) << to_string(factor) << ' ' << to_string(decomposition);
      EXPECT_EQ(info.attempts[0].decomposition, decomposition);
      EXPECT_LE(info.iterations, most_steps) << to_string(factor) << ' ' << to_string(decomposition);
    }
  };
  for (const auto& [a, decomposition] :
       {std::pair(uniform_matrix(kN, kN, 1), Decomposition::kLu),
        std::pair(positive_definite_matrix(kN, Spectrum::kArithmetic, 10, 1), Decomposition::kCholesky),
        std::pair(dominant_matrix(kN, 1), Decomposition::kUnpivotedLu)}) {
    expect_quick(a, Factor::kFp16x3, decomposition, 5);
    if (decomposition != Decomposition::kUnpivotedLu) expect_quick(a, Factor::kFp64, decomposition, 1);
    // Turning row i and column i by opposite angles keeps what decides the decomposition.
    auto turned = converted<std::complex<double>>(a);
    for (Index j = 0; j < kN; ++j) {
      for (Index i = 0; i < kN; ++i) turned(i, j) *= std::polar(1.0, static_cast<double>(i - j));
    }
    expect_quick(turned, Factor::kFp16x3, decomposition, 5);
    if (decomposition == Decomposition::kLu) continue;
    for (const Factor factor : {Factor::kBf16, Factor::kTf32}) expect_quick(turned, factor, decomposition, 9);
  }
}

TEST(TensorCores, Fp64FactorsAreAsGoodWithoutClustersOrEmulated) {
  HEADROOM_NEEDS_GPU();
  for (const char* variable : {"HEADROOM_PORTABLE_KERNELS", "HEADROOM_EMULATE_FP64"}) {
    for (const Matrix& a : {general_matrix(2100, Spectrum::kGeometric, 1e12, 1),
                            positive_definite_matrix(2100, Spectrum::kGeometric, 1e10, 1)}) {
      setenv(variable, "1", 1);
      const SolveInfo info = solve_checked(a, Factor::kFp64);
      unsetenv(variable);
      EXPECT_EQ(info.attempts.size(), 1) << variable;
      EXPECT_LE(info.iterations, 1) << variable;
    }
  }
}

TEST(TensorCores, EmulationChangesTheArithmetic) {
  HEADROOM_NEEDS_GPU();
  const Matrix a = general_matrix(2100, Spectrum::kGeometric, 1e12, 1);
  const Matrix b = uniform_matrix(2100, 1, 2);
  const auto solve_with = [&](const char* emulates) {
    setenv("HEADROOM_EMULATE_FP64", emulates, 1);
    Solution solution = solve(a, b, {.device = Device::gpu(), .factor = Factor::kFp64});
    unsetenv("HEADROOM_EMULATE_FP64");
    return std::move(solution.x);
  };
  const double difference = test::forward_error(solve_with("1"), solve_with("0"));
  EXPECT_GT(difference, 0);
  EXPECT_LT(difference, 1e-2);
}

TEST(TensorCores, AHopelessAttemptIsDroppedAfterItsFirstPanels) {
  HEADROOM_NEEDS_GPU();
  const SolveInfo info = solve_checked(general_matrix(2560, Spectrum::kGeometric, 1e13, 1));
  ASSERT_EQ(info.attempts.size(), 2);
  EXPECT_TRUE(info.attempts[0].outcome.starts_with("dropped after 512")) << info.attempts[0].outcome;
  EXPECT_EQ(solve_checked(general_matrix(2560, Spectrum::kGeometric, 1e5, 1)).factor, Factor::kFp16x3);
}

TEST(TensorCores, KeptFactorsBecomeFp64OnesOnceThatPays) {
  HEADROOM_NEEDS_GPU();
  const Matrix a = uniform_matrix(1500, 1500, 1);
  const Matrix b = uniform_matrix(1500, 1, 2);
  const Factorization factors = factorize(a, {.device = Device::gpu()});
  EXPECT_EQ(factors.solve(b).info.factor, Factor::kFp16x3);
  for (int call = 0; call < 60; ++call) EXPECT_TRUE(check_solution(a, b, factors.solve(b).x).passed);
  EXPECT_EQ(factors.solve(b).info.factor, Factor::kFp64);
}

// With 2^-400 between entries of x, BF16 cannot hold the terms.
TEST(TensorCores, ManyColumnsAreHeldToEachEquationAsOneIs) {
  HEADROOM_NEEDS_GPU();
  constexpr Index kN = 1100;
  for (const double spread : {0.0, 20.0, 400.0}) {
    Matrix a = dominant_matrix(kN, 1);
    Matrix b = uniform_matrix(kN, 300, 2);
    for (Index j = 0; j < kN; ++j) {
      for (Index i = 0; i < kN; ++i) a(i, j) *= i >= kN / 2 && j < kN / 2 ? 0 : 1;
      for (Index k = 0; k < b.columns(); ++k) b(j, k) *= j >= kN / 2 ? std::exp2(-spread) : 1;
    }
    const auto [x, info] = solve(a, b, {.device = Device::gpu()});
    const SolutionCheck check = check_solution(a, b, x);
    EXPECT_TRUE(check.passed) << spread;
    EXPECT_LE(info.componentwise_error, check.componentwise_tolerance / 2) << spread;
    EXPECT_LE(info.iterations, 1) << spread;
  }
}

TEST(TensorCores, FactorsSolveAgainWithoutAllocating) {
  HEADROOM_NEEDS_GPU();
  const Matrix a = uniform_matrix(1500, 1500, 1);
  const Matrix b = uniform_matrix(1500, 3, 2);
  Matrix x(1500, 3);
  std::optional<Factorization> factors;
  EXPECT_GT(peak_gpu_bytes_of(0, [&] { factors = factorize(a, {.device = Device::gpu()}); }), 0);
  factors->solve_into(uniform_matrix(1500, 3, 3), x.view());
  EXPECT_EQ(peak_gpu_bytes_of(0, [&] { factors->solve_into(b, x.view()); }), 0);
  EXPECT_TRUE(check_solution(a, b, x).passed);
}

TEST(TensorCores, CardsWithoutClustersTakeCusolverPanels) {
  HEADROOM_NEEDS_GPU();
  setenv("HEADROOM_PORTABLE_KERNELS", "1", 1);
  const SolveInfo info = solve_checked(uniform_matrix(2100, 2100, 1));
  unsetenv("HEADROOM_PORTABLE_KERNELS");
  EXPECT_EQ(info.factor, Factor::kFp16x3);
  EXPECT_LE(info.iterations, 5);
}

}  // namespace
}  // namespace headroom::linear

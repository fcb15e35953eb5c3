// Hard matrices: an accepted answer within its bound, or a clear refusal, and never a wrong success.
#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "base/random.hpp"
#include "headroom/io.hpp"
#include "linear/check/reference.hpp"
#include "linear/dense/variants.hpp"
#include "linear/generate.hpp"
#include "linear/spectra.hpp"
#include "linear/systems.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/property.hpp"

namespace headroom::linear {
namespace {

using test::expect_accepted;
using test::matrix_of;
using Families = test::OnEveryDevice;
HEADROOM_ON_EVERY_DEVICE(Families);

constexpr auto kSpectra = {Spectrum::kArithmetic, Spectrum::kGeometric, Spectrum::kLogUniform,
                           Spectrum::kClustered};

Matrix small_integers(Index rows, Index columns, std::uint64_t seed) {
  Matrix matrix = uniform_matrix(rows, columns, seed);
  for (double& entry : matrix.values()) entry = std::round(9 * entry);
  return matrix;
}

Matrix wilkinson(Index n) {
  return matrix_of(n, [n](Index i, Index j) { return i == j || j == n - 1 ? 1 : -static_cast<int>(i > j); });
}

Matrix hilbert(Index n) {
  return matrix_of(n, [](Index i, Index j) { return 1 / static_cast<double>(i + j + 1); });
}

TEST_P(Families, EverySpectrumIsSolvedAndItsConditionEstimated) {
  const WithoutShortCuts ladder;
  for (const Spectrum spectrum : kSpectra) {
    for (const double condition : {1e2, 1e4, 1e6, 1e8, 1e10, 1e13}) {
      for (const auto generate : {general_matrix, positive_definite_matrix}) {
        SCOPED_TRACE(testing::Message() << static_cast<int>(spectrum) << " at " << condition);
        const Matrix a = generate(200, spectrum, condition, 5);
        const SolveInfo info = expect_accepted(a, {.device = device()});
        const double ratio = info.condition_estimate.value() / test::equilibrated_condition(a);
        EXPECT_TRUE(ratio >= 0.3 && ratio <= 1.1) << ratio;
        EXPECT_TRUE(condition > 1e6 || info.factor != Factor::kFp64);
        EXPECT_TRUE(condition < 1e13 || info.factor == Factor::kFp64);
      }
    }
  }
}

TEST_P(Families, APositiveDefiniteMatrixTakesCholeskyHoweverItIsScaled) {
  const WithoutShortCuts ladder;
  for (const int n : {1, 130, 900}) {
    const Matrix plain = positive_definite_matrix(n, Spectrum::kGeometric, 1e3, 1);
    const auto scale = [](Index i) { return std::pow(10.0, random_uniform(1, i)); };
    const Matrix a = matrix_of(n, [&](Index i, Index j) { return plain(i, j) * (scale(i) * scale(j)); });
    const SolveInfo info = expect_accepted(a, {.device = device()}, 3);
    ASSERT_EQ(info.attempts.size(), 1);
    EXPECT_EQ(info.attempts[0].decomposition, Decomposition::kCholesky);
    EXPECT_LE(info.iterations, 4);
    const Matrix b = uniform_matrix(n, 1, 2);
    const Solution flipped = factorize(a, {.device = device()}).solve(b, {.transposed = true});
    EXPECT_EQ(flipped.info.attempts.back().decomposition, Decomposition::kCholesky);
    EXPECT_LE(test::forward_error(flipped.x, solve(a, b, {.factor = Factor::kFp64}).x), 1e-10);
  }
}

TEST_P(Families, AnIndefiniteMatrixWithAPositiveDiagonalFallsBackToLu) {
  const WithoutShortCuts ladder;
  const Matrix a = matrix_of(200, [](Index i, Index j) { return i == j ? 1 : random_uniform(i + j, i * j); });
  const SolveInfo info = expect_accepted(a, {.device = device()});
  ASSERT_EQ(info.attempts.size(), 2);
  EXPECT_EQ(info.attempts[0].outcome, "a pivot was not positive");
  EXPECT_EQ(info.attempts[1].decomposition, Decomposition::kLu);
  EXPECT_EQ(info.attempts[1].factor, info.attempts[0].factor);
}

TEST_P(Families, ASemidefiniteMatrixIsSingular) {
  for (const int n : {2, 3, 10, 50, 140, 530}) {
    const Matrix tall = small_integers(n, n - 1, n);
    const Matrix a = test::product(tall, transposed(View(tall)));
    EXPECT_THROW(solve(a, test::row_sums(a), {.device = device()}), SingularError) << n;
  }
}

// With whole numbers below 2^53 throughout, b is exact, and so x is the true solution.
TEST_P(Families, FullAccuracyGivesTheLastDigitsEvenAtACondition1e12) {
  const WithoutShortCuts ladder;
  for (const double condition : {1e2, 1e6, 1e12}) {
    Matrix a = general_matrix(150, Spectrum::kGeometric, condition, 1);
    for (double& entry : a.values()) entry = std::round(entry * 0x1p47);
    const Matrix exact = small_integers(150, 3, 2);
    const Matrix b = test::product(a, exact);
    const Solution solution =
        solve(a, b, {.device = device(), .accuracy = Accuracy::kFull, .estimate_error = true});
    EXPECT_LE(test::forward_error(solution.x, exact), 0x1p-52) << condition;
    EXPECT_LE(solution.info.forward_error_bound.value(), 1e-15);
    EXPECT_GE(solution.info.condition_estimate.value(), condition);
    EXPECT_EQ(solution.info.factor == Factor::kFp64, condition > 1e6);
    EXPECT_GE(test::forward_error(solve(a, b, {.device = device()}).x, exact), condition * 1e-18);
  }
}

TEST_P(Families, AConditionOf1e16IsSingular) {
  for (const Spectrum spectrum : kSpectra) {
    EXPECT_THROW(factorize(general_matrix(200, spectrum, 1e16, 5), {.device = device()}), SingularError);
  }
}

TEST_P(Families, AHopelessAttemptIsAbandonedEarlyAndExplained) {
  const WithoutShortCuts ladder;
  const SolveInfo info =
      expect_accepted(general_matrix(600, Spectrum::kGeometric, 1e12, 1), {.device = device()});
  ASSERT_EQ(info.attempts.size(), 2);
  EXPECT_FALSE(info.attempts[0].accepted);
  EXPECT_LE(info.attempts[0].iterations, 8);
  EXPECT_THAT(info.attempts[0].outcome, testing::HasSubstr("too slow"));
  EXPECT_TRUE(info.attempts[1].accepted);
}

TEST_P(Families, GmresConvergesWhereClassicRefinementStalls) {
  const Matrix a = general_matrix(300, Spectrum::kGeometric, 1e8, 1);
  const auto final_factor = [&](Refine refine) {
    return expect_accepted(a, {.device = device(), .factor = Factor::kFp32, .refine = refine}).factor;
  };
  EXPECT_EQ(final_factor(Refine::kGmres), Factor::kFp32);
  EXPECT_EQ(final_factor(Refine::kClassic), Factor::kFp64);
}

TEST_P(Families, Hilbert) {
  for (const int n : {4, 8, 11}) expect_accepted(hilbert(n), {.device = device()});
  for (const int n : {13, 20, 100}) EXPECT_THROW(factorize(hilbert(n), {.device = device()}), SingularError);
}

TEST_P(Families, PivotGrowthIsNeverCalledSingular) {
  for (const int n : {20, 60}) expect_accepted(wilkinson(n), {.device = device()});
  for (const int n : {100, 300, 1100}) {
    try {
      expect_accepted(wilkinson(n), {.device = device()});
    } catch (const NoAnswerError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("grew too large")) << n;
    }
  }
}

TEST_P(Families, RowsAndColumnsScaledBy1e150AreSolvedInLowPrecision) {
  const WithoutShortCuts ladder;
  constexpr Index kN = 120;
  const auto scale = [](std::uint64_t seed, Index i) {
    return std::pow(10.0, 150 * random_uniform(seed, i));
  };
  const Matrix plain = uniform_matrix(kN, kN, 1);
  const Matrix a = matrix_of(kN, [&](Index i, Index j) { return plain(i, j) * scale(1, i) * scale(2, j); });
  Matrix exact = uniform_matrix(kN, 1, 3);
  for (Index j = 0; j < kN; ++j) exact(j, 0) /= scale(2, j);
  const Matrix b = test::product(a, exact);
  const Solution solution = solve(a, b, {.device = device(), .estimate_error = true});
  EXPECT_NE(solution.info.factor, Factor::kFp64);
  EXPECT_TRUE(check_solution(a, b, solution.x).passed);
  EXPECT_LE(test::forward_error(solution.x, exact), solution.info.forward_error_bound.value());
  EXPECT_LE(solution.info.forward_error_bound.value(), 1e-6);
}

TEST_P(Families, AnExactlySingularMatrixIsRefusedEvenWithAConsistentRightHandSide) {
  test::expect_property([] {
    const WithoutShortCuts restored;
    variants().takes_short_cuts = *rc::gen::element(false, true);
    const auto n = *rc::gen::inRange<Index>(2, 160);
    const auto seed = *rc::gen::arbitrary<std::uint32_t>();
    const Matrix a = test::product(small_integers(n, n - 1, seed), small_integers(n - 1, n, seed + 1));
    RC_ASSERT_THROWS_AS(solve(a, test::row_sums(a), {.device = device()}), SingularError);
  });
}

TEST_P(Families, ARepeatedRowOrColumnIsSingular) {
  for (const int n : {3, 64, 500}) {
    Matrix a = uniform_matrix(n, n, n);
    for (Index j = 0; j < n; ++j) a(n - 1, j) = a(1, j);
    for (const View side : {View(a), transposed(View(a))}) {
      EXPECT_THROW(solve(side, test::row_sums(side), {.device = device()}), SingularError) << n;
    }
  }
}

TEST_P(Families, RandomSystemsAreSolvedWithinTheirBounds) {
  test::expect_property([] {
    const WithoutShortCuts restored;
    variants().takes_short_cuts = *rc::gen::element(false, true);
    const auto n = *rc::gen::inRange<Index>(1, 80);
    const double condition = std::pow(10.0, *rc::gen::inRange(0, 13));
    const Matrix a = general_matrix(n, *rc::gen::elementOf(std::vector(kSpectra)), condition,
                                    *rc::gen::arbitrary<std::uint32_t>());
    const auto refine = *rc::gen::element(Refine::kAuto, Refine::kClassic, Refine::kGmres);
    expect_accepted(a, {.device = device(), .refine = refine}, *rc::gen::inRange(1, 5));
  });
}

TEST_P(Families, ThePublicMatricesAreSolved) {
  HEADROOM_NEEDS_DATA();
  const std::map<std::string, double> most_error{
      {"494_bus", 1e-10}, {"bcsstk13", 1e-8},
      {"west0479", 1e-8}, {"olm1000", 1e-9},
      {"Pd", 1e-9},       {"cryg2500", 1e-3},
      {"temp", 1e-13},    {"jagmesh7", 1e-10},
      {"fidap007", 1e-5}, {"random_real_general_array_100", 1e-11}};
  for (const auto& [name, allowed] : most_error) {
    SCOPED_TRACE(name);
    const Matrix a = read_matrix(test::data_folder() / "matrices" / (name + ".mtx"));
    const Matrix b = test::row_sums(a);
    const Solution solution = solve(a, b, {.device = device(), .estimate_error = true});
    const double one = 1;
    const double error = test::forward_error(solution.x, {&one, a.rows(), 1, 0, 0});
    EXPECT_TRUE(check_solution(a, b, solution.x).passed);
    EXPECT_LE(error, allowed);
    EXPECT_LE(error, solution.info.forward_error_bound.value());
  }
  EXPECT_THROW(factorize(read_matrix(test::data_folder() / "matrices/zenios.mtx"), {.device = device()}),
               SingularError);
}

}  // namespace
}  // namespace headroom::linear

// The public functions: shapes, layouts, options and refusals.
#include "headroom/solve.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "linear/check/reference.hpp"
#include "linear/dense/variants.hpp"
#include "linear/generate.hpp"
#include "linear/systems.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom::linear {
namespace {

using test::expect_accepted;
using Solve = test::OnEveryDevice;
HEADROOM_ON_EVERY_DEVICE(Solve);

TEST_P(Solve, TakesAwkwardOrdersInLowPrecision) {
  const WithoutShortCuts ladder;
  for (const int n : {1, 2, 3, 31, 127, 128, 129, 385, 700, 1153}) {
    SCOPED_TRACE(n);
    const SolveInfo info = expect_accepted(uniform_matrix(n, n, n), {.device = device()});
    EXPECT_EQ(info.device, device());
    EXPECT_EQ(info.attempts.size(), 1);
    EXPECT_NE(info.factor, Factor::kFp64);
    EXPECT_LE(info.iterations, 5);
  }
}

TEST_P(Solve, TakesAnyNumberOfRightHandSides) {
  const Matrix a = uniform_matrix(260, 260, 1);
  for (const Refine refine : {Refine::kClassic, Refine::kGmres}) {
    for (const int columns : {2, 3, 9, 64, 150}) {
      SCOPED_TRACE(columns);
      const SolveInfo info =
          expect_accepted(a, {.device = device(), .factor = Factor::kFp32, .refine = refine}, columns);
      EXPECT_EQ(info.factor, Factor::kFp32);
      EXPECT_EQ(info.refine, refine);
    }
  }
  EXPECT_EQ(expect_accepted(a, {.device = device()}, 150).factor, Factor::kFp64);
}

TEST_P(Solve, ReadsAnyStridesWhereverTheyLieAndChangesNothing) {
  constexpr Index kN = 150;
  const Matrix host = uniform_matrix(2 * kN, 2 * kN, 3);
  const Matrix resident = host.to(device());
  const auto layouts = [](View all) {
    const View corner = part(all, 1, 2, kN, kN);
    return std::vector<View>{corner,
                             transposed(corner),
                             row_major(all.data, kN, kN, all.device),
                             {all.data, kN, kN, 2, 4 * kN, all.device},
                             {&all(kN, kN), kN, kN, -1, -2 * kN, all.device}};
  };
  for (const Matrix* memory : {&host, &resident}) {
    for (std::size_t i = 0; i < layouts(host).size(); ++i) {
      const View a = layouts(*memory)[i];
      Matrix x(3, kN, memory->device());
      solve_into(a, part(transposed(a), 0, 0, kN, 3), transposed(x.view()), {.device = device()});
      const View same = layouts(host)[i];
      const Matrix found = x.to(Device::cpu());
      EXPECT_TRUE(check_solution(same, part(transposed(same), 0, 0, kN, 3), transposed(found.view())).passed)
          << i;
    }
  }
  EXPECT_TRUE(
      std::ranges::equal(resident.to(Device::cpu()).values(), uniform_matrix(2 * kN, 2 * kN, 3).values()));
}

TEST_P(Solve, MayOverwriteTheRightHandSide) {
  const Matrix a = uniform_matrix(90, 90, 1);
  Matrix b = uniform_matrix(90, 70, 2);
  solve_into(a, b, b.view(), {.device = device()});
  EXPECT_TRUE(check_solution(a, uniform_matrix(90, 70, 2), b, 70).passed);
}

TEST_P(Solve, ScalesEachRightHandSideOnItsOwn) {
  const WithoutShortCuts ladder;
  const Matrix a = uniform_matrix(50, 50, 1);
  Matrix b = uniform_matrix(50, 3, 2);
  for (Index i = 0; i < 50; ++i) {
    b(i, 0) *= 1e-290;
    b(i, 1) = 0;
    b(i, 2) *= 1e290;
  }
  const Solution solution = solve(a, b, {.device = device(), .estimate_error = true});
  EXPECT_TRUE(check_solution(a, b, solution.x).passed);
  EXPECT_EQ(solution.x(7, 1), 0);
  EXPECT_NE(solution.info.factor, Factor::kFp64);
  EXPECT_LE(solution.info.forward_error_bound.value(), 1e-9);
}

TEST_P(Solve, RefusesOverflowAndAllowsUnderflow) {
  const double tiny = 1e-300;
  const double huge = 1e300;
  EXPECT_ERROR(solve(column_major(&tiny, 1, 1), column_major(&huge, 1, 1), {.device = device()}),
               NoAnswerError, "too large");
  EXPECT_EQ(solve(column_major(&huge, 1, 1), column_major(&tiny, 1, 1), {.device = device()}).x(0, 0), 0);
}

TEST_P(Solve, NamesAnEntryThatIsNotFinite) {
  Matrix a = uniform_matrix(40, 40, 1);
  Matrix b = uniform_matrix(40, 2, 2);
  b(3, 1) = NAN;
  EXPECT_ERROR(solve(a, b, {.device = device()}), InputError, "right-hand side 2 holds a NaN");
  a(20, 30) = std::numeric_limits<double>::infinity();
  EXPECT_ERROR(solve(a, b, {.device = device()}), InputError, "an infinity in row 21, column 31");
  a(4, 9) = NAN;
  EXPECT_ERROR(solve(a, b, {.device = device()}), InputError, "a NaN in row 5, column 10");
}

TEST_P(Solve, RepeatsBitForBit) {
  const Matrix a = uniform_matrix(900, 900, 1);
  const Matrix b = uniform_matrix(900, 1, 2);
  EXPECT_TRUE(std::ranges::equal(solve(a, b, {.device = device()}).x.values(),
                                 solve(a, b, {.device = device()}).x.values()));
}

TEST_P(Solve, StopsWhenProgressSaysSo) {
  const Matrix a = uniform_matrix(900, 900, 1);
  const SolveOptions options{.device = device(), .progress = [](double share) { return share >= 1; }};
  EXPECT_THROW(solve(a, uniform_matrix(900, 1, 2), options), Cancelled);
}

TEST_P(Solve, RefusesTooLargeAMatrixBeforeReadingIt) {
  const double entry = 1;
  const View a{&entry, 1'000'000, 1'000'000, 0, 0};
  EXPECT_ERROR(solve(a, columns_of(a, 0, 1), {.device = device()}), MachineError, "available");
}

TEST_P(Solve, FactorsOnceForManySolvesOnEitherSide) {
  const WithoutShortCuts ladder;
  Matrix a = uniform_matrix(333, 333, 1);
  for (Index i = 0; i < 333; ++i) a(i, 5) *= 1e-9;
  const Factorization factors = factorize(a, {.device = device(), .estimate_error = true});
  EXPECT_TRUE(factors.info().condition_estimate.has_value());
  for (const bool transpose : {false, true}) {
    for (const int columns : {1, 2, 12}) {
      const View side = transpose ? transposed(View(a)) : View(a);
      const Matrix exact = uniform_matrix(333, columns, columns);
      const Matrix b = test::product(side, exact);
      const Solution solution = factors.solve(b, {.transposed = transpose});
      EXPECT_EQ(solution.info.factor, factors.info().factor);
      EXPECT_LE(solution.info.backward_error, std::sqrt(333.0) * 0x1p-53);
      EXPECT_LE(test::forward_error(solution.x, exact), solution.info.forward_error_bound.value());
      EXPECT_LE(solution.info.forward_error_bound.value(), transpose ? 1e-7 : 100);
    }
  }
}

TEST(SolveArguments, MustHaveMatchingShapes) {
  EXPECT_ERROR(solve(Matrix(2, 3), Matrix(2, 1)), InputError, "must be square, not 2 x 3");
  EXPECT_ERROR(solve(Matrix(3, 3), Matrix(2, 1)), InputError, "has 2 rows");
  EXPECT_ERROR(solve_into(Matrix(3, 3), Matrix(3, 1), Matrix(3, 2).view()), InputError, "must be 3 x 1");
}

TEST(SolveArguments, MayBeEmpty) {
  EXPECT_EQ(solve(Matrix(0, 0), Matrix(0, 2)).x.columns(), 2);
  EXPECT_EQ(solve(uniform_matrix(3, 3, 1), Matrix(3, 0)).x.rows(), 3);
}

TEST(SolveArguments, TensorCoreFactorsNeedAGpu) {
  EXPECT_ERROR(factorize(uniform_matrix(3, 3, 1), {.device = Device::cpu(), .factor = Factor::kFp16}),
               InputError, "tensor cores");
}

TEST(SolveArguments, NamesReadBack) {
  for (const char* name : {"auto", "fp8", "fp16", "bf16", "tf32", "fp16x3", "fp32", "fp64"}) {
    EXPECT_EQ(to_string(parse_factor(name)), name);
  }
  EXPECT_EQ(parse_factor("fp16x3"), Factor::kFp16x3);
  EXPECT_EQ(parse_refine("ir"), Refine::kClassic);
  EXPECT_ERROR(parse_refine("cg"), InputError, "auto, ir, gmres");
}

}  // namespace
}  // namespace headroom::linear

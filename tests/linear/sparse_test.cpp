#include "headroom/sparse.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <future>

#include "headroom/io.hpp"
#include "io/matrix/matrix_file.hpp"
#include "linear/check/reference.hpp"
#include "linear/dense/variants.hpp"
#include "linear/generate.hpp"
#include "linear/sparse/any_sparse.hpp"
#include "linear/sparse/grid.hpp"
#include "linear/systems.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using linear::Index;
using testing::HasSubstr;

SparseMatrix band(Index n, double below, double diagonal, double above) {
  SparseMatrix a{.rows = n, .columns = n};
  for (Index i = 0; i < n; ++i) {
    a.add(i, i, diagonal);
    if (i > 0) a.add(i, i - 1, below);
    if (i < n - 1) a.add(i, i + 1, above);
  }
  return a;
}

Matrix sums_of(const SparseMatrix& a) {
  Matrix b(a.rows, 1);
  linear::store_row_sums(linear::compress(coordinates_of(a)), b.view());
  return b;
}

SparseSolveInfo expect_accepted(const SparseMatrix& a, Storage storage = Storage::kSparse) {
  const Matrix b = sums_of(a);
  const SparseSolution solution = solve(a, b, {.device = Device::cpu(), .estimate_error = true}, storage);
  EXPECT_TRUE(linear::check_solution(linear::compress(coordinates_of(a)), b, solution.x).passed);
  const double one = 1;
  EXPECT_LE(test::forward_error(solution.x, {&one, a.rows, 1, 0, 0}),
            solution.info.forward_error_bound.value_or(0));
  return solution.info;
}

TEST(Sparse, SolvesAGridFromSinglePrecisionFactorsOfHalfTheSize) {
  const SparseMatrix a = linear::convection_diffusion(18, 0.5);
  const SparseSolveInfo info = expect_accepted(a, Storage::kAuto);
  EXPECT_EQ(info.storage, Storage::kSparse);
  EXPECT_EQ(info.factor, Factor::kFp32);
  EXPECT_LT(info.forward_error_bound, 1e-12);
  EXPECT_LT(info.factor_bytes,
            0.65 * static_cast<double>(factorize(a, {.factor = Factor::kFp64}).info().factor_bytes));
}

TEST(Sparse, PivotsPastAnEmptyDiagonal) {
  SparseMatrix a = linear::convection_diffusion(18, 0.5);
  for (Index& row : a.row_indices) row = (row * 7 + 3) % a.rows;
  EXPECT_EQ(expect_accepted(a).factor, Factor::kFp32);
}

TEST(Sparse, TriesCholeskyAndFallsBackToLu) {
  const linear::WithoutShortCuts ladder;
  EXPECT_EQ(expect_accepted(band(100, -1, 3, -1)).attempts.back().decomposition, Decomposition::kCholesky);
  const auto attempts = expect_accepted(band(100, -1, 0.5, -1)).attempts;
  ASSERT_EQ(attempts.size(), 2);
  EXPECT_EQ(attempts[0].outcome, "a pivot was not positive");
  EXPECT_EQ(attempts[1].decomposition, Decomposition::kLu);
}

TEST(Sparse, ClimbsToFp64WhereFp32SeesASingularMatrix) {
  const SparseSolveInfo info = expect_accepted({2, 2, {0, 0, 1, 1}, {0, 1, 0, 1}, {-1, 1, -1, 1 + 0x1p-40}});
  EXPECT_EQ(info.attempts.front().factor, Factor::kFp32);
  EXPECT_EQ(info.factor, Factor::kFp64);
}

TEST(Sparse, TakesExtremeScales) {
  const linear::WithoutShortCuts ladder;
  SparseMatrix a = band(50, -1, 4, -2);
  for (std::size_t k = 0; k < a.values.size(); ++k)
    a.values[k] *= a.row_indices[k] % 2 == 0 ? 0x1p600 : 0x1p-600;
  const SparseSolveInfo info = expect_accepted(a);
  EXPECT_EQ(info.factor, Factor::kFp32);
  EXPECT_GT(info.factor_bytes, 0);
}

TEST(Sparse, RefusesSingularMatricesEvenWithAConsistentRightHandSide) {
  SparseMatrix floating = band(6000, -0.1, 0.2, -0.1);
  floating.add(0, 0, -0.1);
  floating.add(5999, 5999, -0.1);
  const SparseMatrix unmatched{3, 3, {0, 1, 2, 2}, {0, 0, 1, 2}, {1, 2, 3, 4}};
  for (const SparseMatrix& a : {floating, unmatched})
    EXPECT_ERROR(solve(a, sums_of(a), {}, Storage::kSparse), SingularError, "singular");
  EXPECT_ERROR(factorize(SparseMatrix{2'000'000'000, 2'000'000'000, {0}, {0}, {1}}), SingularError,
               "row 2 is zero");
}

TEST(Sparse, NamesBadInput) {
  const auto factor = [](const SparseMatrix& a) { return factorize(a, {}, Storage::kSparse); };
  EXPECT_ERROR(factor({2, 3}), InputError, "square");
  EXPECT_ERROR(factor({1, 1, {0}, {1}, {1}}), InputError, "indices (0, 1)");
  EXPECT_ERROR(factor({1, 1, {0}, {}, {1}}), InputError, "0 column indices");
  EXPECT_ERROR(factor({2, 2, {0, 1}, {1, 0}, {1, NAN}}), InputError, "a NaN in row 2, column 1");
  EXPECT_ERROR(factor(band(3, 1, 3, 1)).solve(Matrix(2, 1)), InputError, "2 rows");
  EXPECT_ERROR(factorize(band(3, 1, 3, 1), {.factor = Factor::kFp16}, Storage::kSparse), InputError,
               "dense storage");
}

TEST(Sparse, AutoGoesBySizeAndFill) {
  const auto scattered = [](Index per_row) {
    SparseMatrix a = band(600, 0, 200, 0);
    const Matrix places = linear::uniform_matrix(a.rows, per_row, 1);
    for (Index k = 0; k < a.rows * per_row; ++k)
      a.add(k % a.rows, static_cast<Index>(std::abs(places.values()[k]) * 599), 1.0);
    return a;
  };
  const auto expect_choice = [](const SparseMatrix& a, Storage storage, const char* reason) {
    const SparseSolveInfo info = expect_accepted(a, Storage::kAuto);
    EXPECT_EQ(info.storage, storage);
    EXPECT_THAT(info.storage_reason, HasSubstr(reason));
  };
  expect_choice(band(500, 1, 4, 2), Storage::kDense, "at most 500 rows");
  expect_choice(band(501, 1, 4, 2), Storage::kSparse, "within 3 diagonals");
  SparseMatrix ring = band(501, 1, 4, 2);
  ring.add(0, 500, 1);
  expect_choice(ring, Storage::kSparse, "under 0.1%");
  expect_choice(scattered(100), Storage::kDense, "are not zero");
  expect_choice(scattered(30), Storage::kDense, "fill in");
  EXPECT_EQ(expect_accepted(band(501, 1, 4, 2), Storage::kDense).storage, Storage::kDense);
}

TEST(Sparse, NewValuesReuseTheAnalysisAndAFailureKeepsTheOldFactors) {
  SparseMatrix a = linear::convection_diffusion(18, 0.5);
  SparseFactorization factors = factorize(a);
  const auto expect_factors_of_a = [&] {
    const double one = 1;
    EXPECT_LT(test::forward_error(factors.solve(sums_of(a)).x, {&one, a.rows, 1, 0, 0}), 1e-12);
  };
  a = linear::convection_diffusion(18, 1.5);
  factors.refactorize(a);
  EXPECT_THAT(factors.info().storage_reason, HasSubstr("reuses"));
  expect_factors_of_a();
  a.add(0, a.rows - 1, 0.5);
  factors.refactorize(a);
  EXPECT_THAT(factors.info().storage_reason, HasSubstr("dense arithmetic"));
  SparseMatrix broken = a;
  broken.values[7] = NAN;
  EXPECT_ERROR(factors.refactorize(broken), InputError, "a NaN");
  EXPECT_ERROR(factors.refactorize(band(9, 1, 4, 1)), InputError, "has 9 rows");
  expect_factors_of_a();
}

TEST(Sparse, ThreadsMaySolveAtOnceAndKeepTheirSubnormals) {
  const auto work = [] {
    expect_accepted(linear::convection_diffusion(10, 2));
    const volatile double least = DBL_MIN;
    return least / 2;
  };
  auto other = std::async(std::launch::async, work);
  EXPECT_GT(work(), 0);
  EXPECT_GT(other.get(), 0);
}

TEST(Sparse, ReadsCoordinatesWithoutMakingThemDense) {
  const test::Scratch scratch;
  const auto a = std::get<SparseMatrix>(read_sparse_matrix(scratch.file(
      "a.mtx",
      "%%MatrixMarket matrix coordinate real skew-symmetric\n900000000 900000000 1\n900000000 1 2.5\n")));
  EXPECT_THAT(a.row_indices, testing::ElementsAre(899'999'999, 0));
  EXPECT_THAT(a.values, testing::ElementsAre(2.5, -2.5));
}

TEST(Sparse, TheCommandSaysWhichStorageItChoseAndObeysAnOverride) {
  const SparseMatrix a = band(600, -1, 4, -2);
  std::string text =
      fmt::format("%%MatrixMarket matrix coordinate real general\n600 600 {}\n", a.values.size());
  for (std::size_t k = 0; k < a.values.size(); ++k)
    text += fmt::format("{} {} {}\n", a.row_indices[k] + 1, a.column_indices[k] + 1, a.values[k]);
  const test::Scratch scratch;
  const std::string path = scratch.file("a.mtx", text);
  const test::Outcome chosen = test::run_headroom({"solve", path, "-o", scratch.path("x.npy")});
  EXPECT_THAT(chosen.out, testing::ContainsRegex("storage +sparse, factors of .* within 3 diagonals"));
  const double one = 1;
  EXPECT_LT(test::forward_error(read_matrix(scratch.path("x.npy")), {&one, a.rows, 1, 0, 0}), 1e-13);
  EXPECT_THAT(test::run_headroom({"solve", path, "--storage", "dense", "--device", "cpu"}).out,
              testing::ContainsRegex("storage +dense"));
  EXPECT_EQ(test::run_headroom({"solve", path, "--storage", "banded"}).exit_code, 2);
}

// The dense check judges both, so the sparse reader is tested too.
std::string verdict_on(const AnyView& dense, const auto& solve_into) {
  return dense.type.visit([&]<class T>(T) -> std::string {
    BasicMatrix<T> b(dense.rows, 1);
    BasicMatrix<T> x(dense.rows, 1);
    linear::store_row_sums(dense, b.view());
    try {
      solve_into(AnyView(b), AnyOutput(x.view()));
    } catch (const SingularError&) {
      return "singular";
    }
    return linear::check_solution(dense, b, x).passed ? "accepted" : "wrong";
  });
}

TEST(Sparse, GivesEveryPublicMatrixTheVerdictOfADenseSolve) {
  HEADROOM_NEEDS_DATA();
  const SolveOptions options{.device = Device::cpu()};
  for (const auto& file : std::filesystem::directory_iterator(test::data_folder() / "matrices")) {
    const AnyMatrix matrix = read_any_matrix(file.path());
    const AnyView a = view_of(matrix);
    const auto sparse = verdict_on(a, [&](const AnyView& b, const AnyOutput& x) {
      linear::solve_sparse(linear::share(coordinates_of(read_sparse_matrix(file.path()))), b, x, options,
                           Storage::kSparse);
    });
    const auto dense =
        verdict_on(a, [&](const AnyView& b, const AnyOutput& x) { linear::solve_any(a, b, x, options); });
    EXPECT_EQ(sparse, dense) << file.path();
    EXPECT_NE(sparse, "wrong") << file.path();
  }
}

}  // namespace
}  // namespace headroom

// The solver's arithmetic that needs no device.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "linear/check/reference.hpp"
#include "linear/dense/blocking.hpp"
#include "linear/generate.hpp"
#include "linear/refine/hessenberg.hpp"
#include "linear/refine/ladder.hpp"
#include "linear/systems.hpp"
#include "support/property.hpp"

namespace headroom::linear {
namespace {

TEST(SolutionCheck, FailsOnPlantedErrors) {
  const Matrix a = uniform_matrix(60, 60, 1);
  Matrix x = uniform_matrix(60, 2, 2);
  const Matrix b = test::product(a, x);
  EXPECT_TRUE(check_solution(a, b, x).passed);
  for (const double wrong : {x(9, 1) + 1e-12, double{NAN}, double{INFINITY}}) {
    x(9, 1) = wrong;
    EXPECT_FALSE(check_solution(a, b, x).passed) << wrong;
  }
}

TEST(SolutionCheck, SeesAnErrorThatALargeRowHides) {
  const std::array a{1e30, 0.0, 0.0, 1.0};
  const std::array b{1e30, 1.0};
  const std::array x{1.0, 2.0};
  EXPECT_FALSE(
      check_solution(row_major(a.data(), 2, 2), column_major(b.data(), 2, 1), column_major(x.data(), 2, 1))
          .passed);
}

TEST(HessenbergProblem, SolvesASmallCaseAndIgnoresABreakdown) {
  HessenbergProblem problem;
  problem.restart(5);
  problem.add_column(std::array{3.0, 4.0});
  problem.add_column(std::array{0.0, 0.0, 0.0});
  problem.add_column(std::array{1.0, 1.0, 1.0, 1.0});
  std::array<double, 3> y{};
  problem.solve(y);
  EXPECT_DOUBLE_EQ(problem.reduction(), 0.8);
  EXPECT_DOUBLE_EQ(y[0], 0.6);
  EXPECT_EQ(y[2], 0);
}

TEST(Forecast, ExtendsThePaceSoFar) {
  EXPECT_EQ(steps_remaining(1e9, 1e5, 2), 3);
  EXPECT_EQ(steps_remaining(1e9, 0.5, 2), 0);
  EXPECT_EQ(steps_remaining(10, 20, 1), kNever);
  EXPECT_EQ(steps_remaining(10, NAN, 1), kNever);
}

TEST(Ladder, StartsAsLowAsTheEvidenceAllowsAndEndsInFp64) {
  Evidence evidence{.tensor_cores = true, .order = 8192, .right_hand_sides = 1, .off_diagonal_ratio = 0.5};
  EXPECT_EQ(first_rung(Factor::kAuto, evidence).factor, Factor::kFp16);
  EXPECT_EQ(next_rung(Factor::kAuto, {Factor::kFp16}, evidence).factor, Factor::kFp16x3);
  EXPECT_EQ(next_rung(Factor::kAuto, {Factor::kFp16x3}, evidence).factor, Factor::kFp64);
  EXPECT_EQ(next_rung(Factor::kFp8, {Factor::kFp8}, evidence).factor, Factor::kFp64);
  evidence.off_diagonal_ratio = 100;
  EXPECT_EQ(first_rung(Factor::kAuto, evidence).factor, Factor::kFp16x3);
  evidence.tensor_cores = false;
  EXPECT_EQ(first_rung(Factor::kAuto, evidence).factor, Factor::kFp32);
}

TEST(Ladder, LeavesOutPivotingOnlyForADominantMatrixAndOnlyOnce) {
  Evidence evidence{.tensor_cores = true, .order = 8192, .right_hand_sides = 1, .off_diagonal_ratio = 0.5};
  EXPECT_EQ(first_rung(Factor::kAuto, evidence).decomposition, Decomposition::kUnpivotedLu);
  EXPECT_EQ(first_rung(Factor::kFp64, evidence).decomposition, Decomposition::kLu);
  EXPECT_EQ(next_rung(Factor::kAuto, {Factor::kFp16}, evidence).decomposition, Decomposition::kLu);
  evidence.off_diagonal_ratio = 1;
  EXPECT_EQ(first_rung(Factor::kFp16, evidence).decomposition, Decomposition::kLu);
}

TEST(Ladder, TriesOneProductOnANarrowSpectrumAndKeepsCholeskyAfterIt) {
  Evidence evidence{
      .tensor_cores = true, .order = 40000, .off_diagonal_ratio = 90, .looks_positive_definite = true};
  const Rung first = first_rung(Factor::kAuto, evidence);
  EXPECT_EQ(first.factor, Factor::kFp16);
  const Rung second = after_bad_pivot(Factor::kAuto, first, evidence);
  EXPECT_EQ(second.factor, Factor::kFp16x3);
  EXPECT_EQ(second.decomposition, Decomposition::kCholesky);
  EXPECT_EQ(after_bad_pivot(Factor::kAuto, second, evidence).decomposition, Decomposition::kLu);
  for (const double sparse_or_spread : {3, 300}) {
    evidence.off_diagonal_ratio = sparse_or_spread;
    EXPECT_EQ(first_rung(Factor::kAuto, evidence).factor, Factor::kFp16x3);
  }
}

TEST(Blocking, MovesEqualTheSwapsOneByOne) {
  test::expect_property([] {
    const int count = *rc::gen::inRange(1, 33);
    const int rows = *rc::gen::inRange(count, 50);
    std::vector<int> pivots(count);
    std::vector<int> swapped_rows(rows);
    std::iota(swapped_rows.begin(), swapped_rows.end(), 0);
    std::vector<int> moved_rows = swapped_rows;
    for (int i = 0; i < count; ++i) {
      pivots[i] = *rc::gen::inRange(i, rows);
      std::swap(swapped_rows[i], swapped_rows[pivots[i]]);
    }
    for (int i = 0; i < count; ++i) {
      const RowMove move = move_at(i, pivots.data(), count);
      moved_rows[i] = move.source;
      if (move.destination >= count) moved_rows[move.destination] = i;
    }
    RC_ASSERT(moved_rows == swapped_rows);
  });
}

TEST(Blocking, StripsHoldTheirRowsAndDivideATile) {
  for (const int blocks : {2, 8, 16}) {
    for (Index rows = kTile; rows <= Index{4096} * blocks; rows += kTile) {
      for (const std::size_t bytes : {4, 8}) {
        const StripShape shape = strip_shape(rows, blocks, bytes);
        ASSERT_GE(shape.rows_each * kStripThreads * blocks, rows);
        ASSERT_EQ(kTile % shape.columns, 0);
      }
    }
    EXPECT_EQ(strip_shape(Index{4096} * blocks + 1, blocks, 4).columns, 0);
  }
  EXPECT_EQ(strip_shape(kTile, 0, 4).columns, 0);
}

TEST(Blocking, WindowsCoverAnUpperTriangleOnce) {
  for (Index size = 0; size <= 70; ++size) {
    Matrix visits(size, size);
    cover_upper_triangle(size, 4, [&](const Window& window) {
      for (Index at = 0; at < window.count * window.rows * window.columns; ++at) {
        const Index shift = at / (window.rows * window.columns) * window.step;
        const Index i = window.row + shift + at % window.rows;
        const Index j = window.column + shift + at / window.rows % window.columns;
        ASSERT_LT(std::max(i, j), size);
        ++visits(i, j);
      }
    });
    for (Index i = 0; i < visits.rows(); ++i) {
      for (Index j = 0; j < visits.rows(); ++j) ASSERT_EQ(visits(i, j), i / 4 <= j / 4 ? 1 : 0);
    }
  }
}

}  // namespace
}  // namespace headroom::linear

// Every entry of x, however small, against LAPACK and extended precision.
#include <gmock/gmock.h>
#include <lapacke.h>

#include <cfloat>
#include <cmath>
#include <complex>
#include <numeric>

#include "base/any_view.hpp"
#include "base/random.hpp"
#include "headroom/sparse.hpp"
#include "linear/check/acceptance.hpp"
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

using test::matrix_of;
using Wide = long double;
using Entries = test::OnEveryDevice;
HEADROOM_ON_EVERY_DEVICE(Entries);

enum class Family : std::uint8_t { kGraded, kBlockScaled, kBanded, kTriangular };

/// A = diag(rows) core diag(columns), where the scales are powers of two.
struct Scaled {
  Matrix core;
  std::vector<double> rows;
  std::vector<double> columns;

  [[nodiscard]] Matrix matrix() const {
    return matrix_of(core.rows(), [&](Index i, Index j) { return rows[i] * core(i, j) * columns[j]; });
  }
  [[nodiscard]] Scaled flipped() const { return {converted<double>(transposed(core.view())), columns, rows}; }
};

std::vector<double> powers_of_two(Index n, int widest, std::uint64_t seed) {
  std::vector<double> scales(n);
  for (Index i = 0; i < n; ++i) scales[i] = std::exp2(std::round(widest * random_uniform(seed, i)));
  return scales;
}

Matrix core_of(Family family, Index n, std::uint64_t seed) {
  const Matrix dense = general_matrix(n, Spectrum::kGeometric, 1e4, seed);
  return matrix_of(n, [&](Index i, Index j) -> double {
    const double entry = random_uniform(seed, i * n + j);
    switch (family) {
      case Family::kGraded:
        return dense(i, j);
      case Family::kBlockScaled:
        return 3 * i / n == 3 * j / n ? entry : 0;
      case Family::kBanded:
        return i == j ? 5 + entry : (std::abs(i - j) <= 2 ? entry : 0);
      case Family::kTriangular:
        return i == j ? 1 + entry / 2 : (i > j ? entry : 0);
    }
    return 0;
  });
}

/// Row-major, by Gauss-Jordan elimination. A triangular or dominant core needs no pivoting, and keeps its
/// zeros.
std::vector<Wide> inverse_of(const Matrix& core, bool pivots) {
  const Index n = core.rows();
  std::vector<std::vector<Wide>> rows(n, std::vector<Wide>(2 * n));
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < n; ++j) rows[i][j] = core(i, j);
    rows[i][n + i] = 1;
  }
  for (Index j = 0; j < n; ++j) {
    const auto size = [j](const std::vector<Wide>& row) { return std::abs(row[j]); };
    if (pivots) rows[j].swap(*std::ranges::max_element(rows.begin() + j, rows.end(), {}, size));
    for (Index i = 0; i < n; ++i) {
      const Wide multiple = i == j ? 0 : rows[i][j] / rows[j][j];
      for (Index k = j; k < 2 * n && multiple != 0; ++k) rows[i][k] -= multiple * rows[j][k];
    }
  }
  std::vector<Wide> inverse;
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < n; ++j) inverse.push_back(rows[i][n + j] / rows[i][i]);
  }
  return inverse;
}

struct Truth {
  std::vector<Wide> x;
  std::vector<Wide> sensitivity;  ///< What one rounding of every entry of A and b may do to each of x.
};

Truth truth_of(const Scaled& system, const Matrix& b, bool pivots) {
  const Index n = b.rows();
  const std::vector<Wide> inverse = inverse_of(system.core, pivots);
  Truth truth{std::vector<Wide>(n), std::vector<Wide>(n)};
  for (Index i = 0; i < n * n; ++i) truth.x[i / n] += inverse[i] * b(i % n, 0) / system.rows[i % n];
  for (Index row = 0; row < n; ++row) {
    Wide size = std::abs(b(row, 0) / system.rows[row]);
    for (Index j = 0; j < n; ++j) size += std::abs(system.core(row, j) * truth.x[j]);
    for (Index i = 0; i < n; ++i) truth.sensitivity[i] += kRoundoff * std::abs(inverse[i * n + row]) * size;
  }
  for (Index i = 0; i < n; ++i) {
    truth.x[i] /= system.columns[i];
    truth.sensitivity[i] /= system.columns[i];
  }
  return truth;
}

Matrix lapacks_solution(Matrix a, const Matrix& b) {
  Matrix x = b.to(Device::cpu());
  const auto n = static_cast<int>(a.rows());
  std::vector<int> pivots(n);
  LAPACKE_dgesv(LAPACK_COL_MAJOR, n, 1, a.data(), n, pivots.data(), x.data(), n);
  return x;
}

template <class T>
void expect_as_right_as_lapack(Device device) {
  constexpr bool kSingle = EntryType::of<T>().is_single;
  constexpr int kWidest = kSingle ? 20 : 100;
  test::expect_property([&] {
    const auto family =
        *rc::gen::element(Family::kGraded, Family::kBlockScaled, Family::kBanded, Family::kTriangular);
    const auto n = *rc::gen::resize(100, rc::gen::inRange<Index>(1, 50));
    const auto seed = *rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>());
    const bool transpose = *rc::gen::resize(100, rc::gen::arbitrary<bool>());
    const auto spread = [] { return kWidest / 4 * *rc::gen::element(0, 1, 4); };
    const Scaled stored{converted<double>(converted<T>(core_of(family, n, seed))),
                        powers_of_two(n, spread(), seed + 1), powers_of_two(n, spread(), seed + 2)};
    const Scaled flipped = stored.flipped();
    const Scaled& system = transpose ? flipped : stored;
    // Each third of b has a size of its own, or only its first entry is not zero.
    const bool is_impulse = *rc::gen::element(false, true);
    const std::vector<double> sizes = powers_of_two(3, spread(), seed + 3);
    BasicMatrix<T> b(n, 1);
    for (Index i = 0; i < (is_impulse ? 1 : n); ++i)
      b(i, 0) = static_cast<T>(system.rows[i] * sizes[3 * i / n] * random_uniform(seed + 4, i));

    const auto a = converted<T>(stored.matrix());
    const WithoutShortCuts restored;
    variants().takes_short_cuts = *rc::gen::element(false, true);
    const SolveOptions options{
        .device = device, .refine = *rc::gen::element(Refine::kAuto, Refine::kGmres), .estimate_error = true};
    const auto [x, info] = factorize(a, options).solve(b, {.transposed = transpose});
    const Truth truth = truth_of(system, converted<double>(b), family <= Family::kBlockScaled);
    const Matrix lapacks = lapacks_solution(system.matrix(), converted<double>(b));
    // Without estimates, a small system has a kernel of its own.
    const auto quick = solve(converted<T>(system.matrix()), b, {.device = device}).x;
    Wide largest = 0;
    Wide largest_error = 0;
    for (Index i = 0; i < n; ++i) {
      const Wide error = std::abs(x(i, 0) - truth.x[i]);
      RC_ASSERT(std::max(error, std::abs(quick(i, 0) - truth.x[i])) <=
                4 * std::max(std::abs(static_cast<T>(lapacks(i, 0)) - truth.x[i]), truth.sensitivity[i]));
      largest = std::max<Wide>(largest, std::abs(x(i, 0)));
      largest_error = std::max(largest_error, error);
    }
    RC_ASSERT(largest_error <= info.forward_error_bound.value() * largest);
    RC_ASSERT(check_solution(converted<T>(system.matrix()), b, x).given(info).passed);
  });
}

TEST_P(Entries, AreAsRightAsLapacksAndWithinTheBound) { expect_as_right_as_lapack<double>(device()); }

TEST_P(Entries, OfFp32DataAreAsRightAsLapacksInFp64) { expect_as_right_as_lapack<float>(device()); }

Matrix identity(Index n) {
  return matrix_of(n, [](Index i, Index j) { return i == j ? 1 : 0; });
}

TEST_P(Entries, SpanTheWholeRangeOfFp64) {
  for (const std::array<double, 3>& b :
       {std::array{1.0, 1e-20 / 3, 1e-60}, {1e300, 1.0 / 3, 1e-300}, {1e20, 0.0, 1e-310}}) {
    const Solution solution = solve(identity(3), column_major(b.data(), 3, 1), {.device = device()});
    EXPECT_THAT(solution.x.values(), testing::ElementsAreArray(b));
  }
  const std::array a{1e300, 1e-300, 1e300, 3e-300};
  const std::array b{3.0, 7.0};
  const Matrix x = solve(row_major(a.data(), 2, 2), column_major(b.data(), 2, 1), {.device = device()}).x;
  EXPECT_DOUBLE_EQ(x(0, 0), 1e-300);
  EXPECT_DOUBLE_EQ(x(1, 0), 2e300);
}

// The gambler's ruin, in every kind of storage and with few and many right-hand sides.
TEST_P(Entries, DecayAsInTheClosedForm) {
  const WithoutShortCuts ladder;
  constexpr Index kN = 100;
  const Matrix a = matrix_of(
      kN, [](Index i, Index j) { return i == j ? 1 : (j == i + 1 ? -0.25 : (j == i - 1 ? -0.75 : 0)); });
  SparseMatrix sparse{.rows = kN, .columns = kN};
  for (Index i = 0; i < kN * kN; ++i) sparse.add(i % kN, i / kN, a.data()[i]);
  const auto expect_right = [](const AnyView& x, std::complex<double> unit) {
    for (Index i = 0; i < kN * x.columns; ++i) {
      const double exact = (std::pow(3.0, i % kN + 1) - 1) / (std::pow(3.0, kN + 1) - 1);
      ASSERT_LE(std::abs(x.at(i % kN, i / kN) / (unit * exact) - 1.0), 1e-13) << i;
    }
  };
  for (const Index columns : {1, 3, 12}) {
    Matrix b(kN, columns);
    for (Index k = 0; k < columns; ++k) b(kN - 1, k) = 0.25;
    expect_right(solve(a, b, {.device = device(), .factor = Factor::kFp32}).x, 1);
    expect_right(solve(a, b, {.device = device(), .accuracy = Accuracy::kFull}).x, 1);
    expect_right(solve(sparse, b, {}, Storage::kSparse).x, 1);
    auto turned = converted<std::complex<double>>(a);
    for (auto& entry : turned.values()) entry *= std::complex(1.0, 1.0);
    expect_right(solve(turned, converted<std::complex<double>>(b), {.device = device()}).x, {0.5, -0.5});
  }
}

// A queue's stationary distribution. Sparse factors leave all equations but the first right, and that one
// far from it.
TEST_P(Entries, OfAMarkovChainAreRightDownToItsRarestState) {
  for (const auto& [states, load] : {std::pair<Index, double>{200, 2}, {500, 2}, {500, 1.25}}) {
    const Index n = states;
    const double rate = load;
    const Matrix a = matrix_of(n, [&](Index i, Index j) -> double {
      if (i == n - 1 || j == i + 1) return 1;
      return j == i ? -rate - (i > 0 ? 1 : 0) : (j == i - 1 ? rate : 0);
    });
    SparseMatrix sparse{.rows = n, .columns = n};
    for (Index i = 0; i < n * n; ++i) {
      if (a.data()[i] != 0) sparse.add(i % n, i / n, a.data()[i]);
    }
    Matrix b(n, 1);
    b(n - 1, 0) = 1;
    const Matrix from_dense = solve(a, b, {.device = device()}).x;
    const auto from_sparse = solve(sparse, b, {}, Storage::kSparse).x;
    for (Index i = 0; i < n; ++i) {
      const double exact = (1 - 1 / rate) * std::pow(rate, i + 1 - n);
      ASSERT_NEAR(from_dense(i, 0) / exact, 1, 1e-10) << n << " " << i;
      ASSERT_NEAR(AnyView(from_sparse).at(i, 0).real() / exact, 1, 1e-10) << n << " " << i;
    }
  }
}

// With so many zeros, no row's largest entry shows the scale of its columns.
TEST_P(Entries, OfAScatteredMatrixAreRightUnderAnyScales) {
  constexpr Index kN = 60;
  for (const int spread : {50, 300}) {
    for (int seed = 0; seed < 12; ++seed) {
      const Matrix core = matrix_of(kN, [&](Index i, Index j) {
        const bool is_there = random_bits(seed + 50, kN * i + j) % 24 == 0;
        return (i == j ? 4 : 0) + (is_there ? random_uniform(seed, kN * i + j) : 0);
      });
      const std::vector rows = powers_of_two(kN, spread, seed + 100);
      const std::vector columns = powers_of_two(kN, spread, seed + 200);
      Matrix b = test::row_sums(core);
      for (Index i = 0; i < kN; ++i) b(i, 0) *= rows[i];
      const Matrix a = matrix_of(kN, [&](Index i, Index j) { return rows[i] * core(i, j) * columns[j]; });
      const Matrix x = solve(a, b, {.device = device()}).x;
      for (Index i = 0; i < kN; ++i) ASSERT_NEAR(x(i, 0) * columns[i], 1, 1e-13) << spread << " " << seed;
    }
  }
}

// Pivoting mixes the rows of a lower triangle, and leaves those of its transpose alone.
TEST_P(Entries, OfATransposedTriangleAreAsRightAsBySubstitution) {
  constexpr Index kN = 10;
  for (int seed = 0; seed < 30; ++seed) {
    const Matrix real = Scaled{core_of(Family::kTriangular, kN, seed), powers_of_two(kN, 200, seed + 100),
                               powers_of_two(kN, 200, seed + 200)}
                            .matrix();
    auto a = converted<std::complex<double>>(real);
    for (auto& entry : a.values()) entry *= std::complex(0.0, 1.0);
    const Matrix b = uniform_matrix(kN, 1, seed);
    const Matrix exact = lapacks_solution(converted<double>(transposed(real.view())), b);
    const auto x =
        factorize(a, {.device = device()}).solve(converted<std::complex<double>>(b), {.transposed = true}).x;
    for (Index i = 0; i < kN; ++i) EXPECT_NEAR(-x(i, 0).imag() / exact(i, 0), 1, 1e-10) << seed;
  }
}

TEST_P(Entries, ThatAreTrulyZeroNeedNoFp64Factors) {
  const WithoutShortCuts ladder;
  constexpr Index kN = 60;
  Matrix a = uniform_matrix(kN, kN, 1);
  Matrix b = uniform_matrix(kN, 1, 2);
  for (Index i = 0; i < kN; i += 5) {
    for (Index j = 0; j < kN; ++j) a(i, j) = i == j ? 1 : 0;
    b(i, 0) = 0;
  }
  const Solution solution = solve(a, b, {.device = device()});
  EXPECT_NE(solution.info.factor, Factor::kFp64);
  for (Index i = 0; i < kN; i += 5) EXPECT_EQ(solution.x(i, 0), 0);
}

TEST_P(Entries, UnderflowGradually) {
  const double four = 4;
  for (const double b : {1e-310, DBL_TRUE_MIN}) {
    const View a = column_major(&four, 1, 1);
    const Solution solution = solve(a, column_major(&b, 1, 1), {.device = device(), .estimate_error = true});
    EXPECT_EQ(solution.x(0, 0), b / 4);
    EXPECT_GE(solution.info.forward_error_bound.value(), std::abs(solution.x(0, 0) / (Wide{b} / 4) - 1));
    EXPECT_TRUE(check_solution(a, column_major(&b, 1, 1), solution.x).passed);
  }
  const float large = 1e30F;
  const float small = 1e-10F;
  EXPECT_EQ(solve(column_major(&large, 1, 1), column_major(&small, 1, 1), {.device = device()}).x(0, 0),
            small / large);
}

TEST_P(Entries, OfFp32DataTakeFewerStepsForABackwardStableAnswer) {
  const WithoutShortCuts ladder;
  // One step can gain enough digits to pass both stops at once, so the saving shows over several systems.
  int saved = 0;
  for (const double condition : {1e2, 1e3, 1e4, 3e4, 1e5}) {
    const auto a = converted<float>(general_matrix(200, Spectrum::kGeometric, condition, 1));
    const auto b = converted<float>(uniform_matrix(200, 1, 2));
    const auto standard = solve(a, b, {.device = device()});
    const auto backward =
        solve(a, b, {.device = device(), .accuracy = Accuracy::kBackward, .estimate_error = true});
    EXPECT_LE(backward.info.iterations, standard.info.iterations);
    saved += standard.info.iterations - backward.info.iterations;
    EXPECT_TRUE(check_solution(a, b, backward.x).passed);
    EXPECT_LE(test::forward_error(converted<double>(backward.x), converted<double>(standard.x)),
              backward.info.forward_error_bound.value());
  }
  EXPECT_GT(saved, 0);
}

// The first unknown weighs almost nothing in the equations. With whole numbers, b is exact.
TEST_P(Entries, OfLittleWeightAreWithinTheBoundAtFullAccuracy) {
  const WithoutShortCuts ladder;
  for (int seed = 0; seed < 40; ++seed) {
    const Matrix a = matrix_of(5, [&](Index i, Index j) {
      return std::round(9 * random_uniform(seed, 5 * i + j) + (i == j ? 20 : 0)) * (j == 0 ? 3 : 3 * 0x1p42);
    });
    Matrix exact = uniform_matrix(5, 1, seed);
    for (double& entry : exact.values()) entry = std::round(5 * entry + 10);
    Matrix b = test::product(a, exact);
    for (double& entry : b.values()) entry /= 3;
    const auto [x, info] = solve(
        a, b,
        {.device = device(), .refine = Refine::kGmres, .accuracy = Accuracy::kFull, .estimate_error = true});
    for (Index i = 0; i < 5; ++i)
      EXPECT_LE(std::abs(x(i, 0) - Wide{exact(i, 0)} / 3),
                info.forward_error_bound.value() * std::ranges::max(x.values()));
  }
}

TEST_P(Entries, OfASingularMatrixAreGivenOnRequest) {
  constexpr Index kN = 30;
  const Matrix a = matrix_of(
      kN, [](Index i, Index j) { return std::exp(-std::pow(0.1 * static_cast<double>(i - j), 2)); });
  const Matrix b = test::row_sums(a);
  EXPECT_THROW(solve(a, b, {.device = device()}), SingularError);
  const SolveOptions allowing{.device = device(), .estimate_error = true, .singular = Singular::kAllow};
  const Factorization factors = factorize(a, allowing);
  EXPECT_TRUE(factors.info().singular);
  for (const bool transpose : {false, true}) {
    const auto [x, info] = factors.solve(b, {.transposed = transpose});
    EXPECT_TRUE(info.singular);
    EXPECT_EQ(info.forward_error_bound, HUGE_VAL);
    EXPECT_TRUE(check_solution(a, b, x).given(info).passed);
  }
  EXPECT_FALSE(solve(identity(kN), b, allowing).info.singular);
  EXPECT_ERROR(solve(matrix_of(kN, [](Index, Index) { return 1; }), b, allowing), SingularError,
               "zero pivot");
}

TEST(SolutionCheck, SeesASmallEntryThatIsWrong) {
  const std::array b{1.0, 1e-60};
  const std::array x{1.0, 0.0};
  const SolutionCheck check =
      check_solution(identity(2), column_major(b.data(), 2, 1), column_major(x.data(), 2, 1));
  EXPECT_TRUE(check.passed_in_norm());
  EXPECT_FALSE(check.passed);
  EXPECT_FALSE(check.given({.factor = Factor::kFp64, .componentwise_error = 1e-16}).passed);
}

}  // namespace
}  // namespace headroom::linear

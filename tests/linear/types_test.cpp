// FP32 and complex systems, against LAPACK in complex FP64.
#include <gmock/gmock.h>
#include <lapacke.h>
#include <sys/mman.h>

#include <cmath>
#include <limits>

#include "base/any_view.hpp"
#include "base/random.hpp"
#include "headroom/io.hpp"
#include "headroom/solve.hpp"
#include "linear/check/acceptance.hpp"
#include "linear/check/reference.hpp"
#include "linear/dense/variants.hpp"
#include "linear/generate.hpp"
#include "linear/real_form.hpp"
#include "linear/spectra.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/property.hpp"

namespace headroom::linear {
namespace {

using Complex = std::complex<double>;
using ComplexMatrix = BasicMatrix<Complex>;
using SolveTypes = test::OnEveryDevice;
HEADROOM_ON_EVERY_DEVICE(SolveTypes);

void for_each_type(const auto& work) {
  const auto traced = [&]<class T>(T zero) {
    SCOPED_TRACE(EntryType::of<T>().name());
    work(zero);
  };
  traced(float{});
  traced(std::complex<float>{});
  traced(Complex{});
}

ComplexMatrix random_complex(Index rows, Index columns, std::uint64_t seed) {
  ComplexMatrix matrix(rows, columns);
  for (Index i = 0; i < rows * columns; ++i)
    matrix.data()[i] = {random_uniform(seed, 2 * i), random_uniform(seed, 2 * i + 1)};
  return matrix;
}

template <class T>
BasicMatrix<T> random_matrix(Index rows, Index columns, std::uint64_t seed) {
  return converted<T>(random_complex(rows, columns, seed));
}

lapack_complex_double* entries_of(ComplexMatrix& matrix) {
  return reinterpret_cast<lapack_complex_double*>(matrix.data());
}

ComplexMatrix lapacks_solution(const AnyView& a, const AnyView& b) {
  auto lu = converted<Complex>(a);
  auto x = converted<Complex>(b);
  const auto n = static_cast<int>(a.rows);
  std::vector<int> pivots(n);
  EXPECT_EQ(LAPACKE_zgesv(LAPACK_COL_MAJOR, n, static_cast<int>(b.columns), entries_of(lu), n, pivots.data(),
                          entries_of(x), n),
            0);
  return x;
}

double forward_error(const AnyView& x, const AnyView& exact) {
  double worst = 0;
  for (Index k = 0; k < x.columns; ++k) {
    double error = 0;
    double size = 0;
    for (Index i = 0; i < x.rows; ++i) {
      error = std::max(error, std::abs(x.at(i, k) - exact.at(i, k)));
      size = std::max(size, std::abs(x.at(i, k)));
    }
    worst = std::max(worst, error / size);
  }
  return worst;
}

void expect_right(const AnyView& a, const AnyView& b, const AnyView& x, const SolveInfo& info) {
  const auto check = check_solution(a, b, x, b.columns);
  EXPECT_TRUE(check.passed) << check.scaled_residual << " against " << check.tolerance;
  EXPECT_LE(info.backward_error, check.tolerance);
  // An FP64 answer may differ from LAPACK's by the errors of both.
  EXPECT_LE(forward_error(x, lapacks_solution(a, b)),
            (x.type.is_single ? 1 : 2) * info.forward_error_bound.value());
}

template <class T>
SolveInfo expect_solved(const BasicMatrix<T>& a, SolveOptions options, Index columns = 1) {
  const auto b = random_matrix<T>(a.rows(), columns, 7);
  options.estimate_error = true;
  const auto solution = solve(a, b, options);
  expect_right(a, b, solution.x, solution.info);
  return solution.info;
}

TEST(RealForm, ActsAsTheComplexMatrixAndTransposesAsItsAdjoint) {
  const auto matrix = random_complex(2, 3, 1);
  const auto form = real_form<double>(matrix);
  const auto adjoint = real_form<double>(AnyView(matrix).adjoint());
  for (Index i = 0; i < 4; ++i) {
    for (Index j = 0; j < 6; ++j) {
      const Complex image = matrix(i / 2, j / 2) * (j % 2 == 0 ? Complex(1) : Complex(0, 1));
      EXPECT_EQ(form(i, j), i % 2 == 0 ? image.real() : image.imag());
      EXPECT_EQ(adjoint(j, i), form(i, j));
      EXPECT_DOUBLE_EQ(Moduli<double>{form}(i, j), i % 2 == j % 2 ? std::abs(image) : 0);
    }
  }
  EXPECT_DOUBLE_EQ(modulus(3e300, 4e300), 5e300);
  EXPECT_DOUBLE_EQ(modulus(3e-300, -4e-300), 5e-300);
}

TEST(SolutionCheck, JudgesEachTypeByItsOwnPrecision) {
  for_each_type([]<class T>(T) {
    const auto a = random_matrix<T>(30, 30, 1);
    const auto b = random_matrix<T>(30, 1, 2);
    auto x = converted<T>(lapacks_solution(a, b));
    EXPECT_TRUE(check_solution(a, b, x).passed);
    x(3, 0) += 1e5F * std::numeric_limits<PartOf<T>>::epsilon();
    EXPECT_FALSE(check_solution(a, b, x).passed);
  });
}

/// A copy that ends where unreadable pages begin.
template <class T>
std::shared_ptr<T> before_a_fence(const BasicMatrix<T>& matrix) {
  constexpr std::size_t kHalf = std::size_t{1} << 20U;
  auto* pages = static_cast<char*>(mmap(nullptr, 2 * kHalf, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_EQ(mprotect(pages, kHalf, PROT_READ | PROT_WRITE), 0);
  auto* first = reinterpret_cast<T*>(pages + kHalf - matrix.values().size_bytes());
  std::ranges::copy(matrix.values(), first);
  return {first, [pages](T*) { munmap(pages, 2 * kHalf); }};
}

TEST(SolveTypesOnTheHost, TouchNothingPastTheCallersArrays) {
  const auto run = []<class T>(T) {
    for (const Index n : {1, 9, 32, 41}) {
      for (const Index k : {1, 4, 9}) {
        const auto a_memory = before_a_fence(random_matrix<T>(n, n, 1));
        const auto b_memory = before_a_fence(random_matrix<T>(n, k, 2));
        const auto x_memory = before_a_fence(BasicMatrix<T>(n, k));
        for (const auto layout : {column_major<T>, row_major<T>}) {
          const auto a = layout(a_memory.get(), n, n, Device::cpu());
          const auto b = layout(b_memory.get(), n, k, Device::cpu());
          const auto x = layout(x_memory.get(), n, k, Device::cpu());
          solve_into(a, b, x, {.device = Device::cpu(), .accuracy = Accuracy::kFull, .estimate_error = true});
          EXPECT_TRUE(check_solution(a, b, x).passed);
        }
      }
    }
  };
  for_each_type(run);
  run(double{});
}

TEST_P(SolveTypes, TakeAwkwardOrdersInLowPrecision) {
  const WithoutShortCuts ladder;
  for_each_type([]<class T>(T) {
    for (const int n : {1, 2, 31, 129, 450}) {
      SCOPED_TRACE(n);
      const SolveInfo info = expect_solved(random_matrix<T>(n, n, n), {.device = device()});
      EXPECT_NE(info.factor, Factor::kFp64);
      EXPECT_LE(info.iterations, 5);
    }
  });
}

TEST_P(SolveTypes, TakeManyRightHandSidesWithEveryMethod) {
  for_each_type([]<class T>(T) {
    const auto a = random_matrix<T>(150, 150, 1);
    for (const Factor factor : {Factor::kFp32, Factor::kFp64}) {
      for (const Refine refine : {Refine::kClassic, Refine::kGmres}) {
        for (const int columns : {4, 70}) {
          EXPECT_EQ(
              expect_solved(a, {.device = device(), .factor = factor, .refine = refine}, columns).factor,
              factor);
        }
      }
    }
  });
}

TEST_P(SolveTypes, FactorsServeTheTransposeAndTheConjugates) {
  const WithoutShortCuts ladder;
  for_each_type([]<class T>(T) {
    const auto a = random_matrix<T>(200, 200, 1);
    const auto b = random_matrix<T>(200, 2, 2);
    for (const Factor factor : {Factor::kAuto, Factor::kFp64}) {
      const auto factors = factorize(a, {.device = device(), .factor = factor, .estimate_error = true});
      for (const bool transpose : {false, true}) {
        for (const bool conjugate : {false, true}) {
          const auto solution = factors.solve(b, {.transposed = transpose, .conjugated = conjugate});
          AnyView meant = transpose ? transposed(a.view()) : a.view();
          meant.conjugated = conjugate;
          expect_right(meant, b, solution.x, solution.info);
          EXPECT_EQ(solution.info.factor, factors.info().factor);
        }
      }
    }
  });
}

TEST_P(SolveTypes, ReadAndWriteAnyStridesWhereverTheyLie) {
  for_each_type([]<class T>(T) {
    constexpr Index kN = 70;
    const auto layouts = [](MatrixView<const T> all) {
      const auto corner = part(all, 1, 2, kN, kN);
      return std::vector<MatrixView<const T>>{corner,
                                              transposed(corner),
                                              row_major(all.data, kN, kN, all.device),
                                              {&all(kN, kN), kN, kN, -1, -2 * kN, all.device}};
    };
    const auto host = random_matrix<T>(2 * kN, 2 * kN, 3);
    for (const Device place : {Device::cpu(), device()}) {
      const auto memory = host.to(place);
      const auto views = layouts(memory);
      for (std::size_t i = 0; i < views.size(); ++i) {
        const std::size_t next = (i + 1) % views.size();
        BasicMatrix<T> x(3, kN, place);
        const SolveInfo info = solve_into(views[i], columns_of(views[next], 0, 3), transposed(x.view()),
                                          {.device = device(), .estimate_error = true});
        const auto answer = x.to(Device::cpu());
        expect_right(layouts(host)[i], columns_of(layouts(host)[next], 0, 3), transposed(answer.view()),
                     info);
      }
    }
  });
}

TEST_P(SolveTypes, DominantAndHermitianMatricesTakeTheirShortCuts) {
  const WithoutShortCuts ladder;
  for_each_type([]<class T>(T) {
    constexpr Index kN = 420;
    auto entries = random_complex(kN, kN, 1);
    for (Index i = 0; i < kN; ++i) entries(i, i) += kN;
    EXPECT_EQ(expect_solved(converted<T>(entries), {.device = device()}).attempts.size(), 1);
    for (Index j = 0; j < kN; ++j) {
      for (Index i = 0; i <= j; ++i) entries(i, j) = i == j ? 60 : std::conj(entries(j, i));
    }
    const SolveInfo info = expect_solved(converted<T>(entries), {.device = device()});
    ASSERT_EQ(info.attempts.size(), 1);
    EXPECT_EQ(info.attempts[0].decomposition, Decomposition::kCholesky);
  });
}

TEST_P(SolveTypes, BadlyScaledRowsAndColumnsAreSolvedInLowPrecision) {
  const WithoutShortCuts ladder;
  for_each_type([]<class T>(T) {
    constexpr Index kN = 60;
    const auto scale = [](std::uint64_t seed, Index i) {
      return std::pow(10.0, (EntryType::of<T>().is_single ? 12 : 140) * random_uniform(seed, i));
    };
    auto entries = random_complex(kN, kN, 1);
    auto sides = random_complex(kN, 1, 2);
    for (Index i = 0; i < kN; ++i) {
      sides(i, 0) *= scale(3, i);
      for (Index j = 0; j < kN; ++j) entries(i, j) *= scale(3, i) * scale(4, j);
    }
    const auto a = converted<T>(entries);
    const auto b = converted<T>(sides);
    const auto solution = solve(a, b, {.device = device()});
    EXPECT_NE(solution.info.factor, Factor::kFp64);
    EXPECT_TRUE(check_solution(a, b, solution.x).passed);
  });
}

TEST_P(SolveTypes, FullAccuracyGivesTheLastDigits) {
  for_each_type([]<class T>(T) {
    // Small integers make b exact. Two nearly equal rows make the matrix ill-conditioned.
    constexpr Index kN = 40;
    const auto integers = [](ComplexMatrix matrix, double size) {
      for (Complex& entry : matrix.values())
        entry = {std::round(size * entry.real()), std::round(size * entry.imag())};
      return converted<T>(matrix);
    };
    auto a = integers(random_complex(kN, kN, 1), 2e4);
    for (Index j = 0; j < kN; ++j) a(1, j) = a(0, j) + T(j == 0 ? 1 : 0);
    const auto exact = integers(random_complex(kN, 1, 2), 4);
    ComplexMatrix b(kN, 1);
    std::ranges::copy(complex_product(a, exact), b.data());
    const auto solution =
        solve(a, converted<T>(b), {.device = device(), .accuracy = Accuracy::kFull, .estimate_error = true});
    EXPECT_EQ(solution.info.forward_error_bound, 5 * answer_roundoff(EntryType::of<T>().is_single));
    EXPECT_LE(forward_error(solution.x, exact), solution.info.forward_error_bound);
  });
}

TEST_P(SolveTypes, TheConditionEstimateIsNearLapacks) {
  constexpr int kN = 120;
  const auto a = random_complex(kN, kN, 5);
  ComplexMatrix identity(kN, kN);
  for (Index i = 0; i < kN; ++i) identity(i, i) = 1;
  const auto norm = [](ComplexMatrix matrix) {
    return LAPACKE_zlange(LAPACK_COL_MAJOR, 'I', kN, kN, entries_of(matrix), kN);
  };
  const double condition = norm(converted<Complex>(a)) * norm(lapacks_solution(a, identity));
  const double estimate = expect_solved(a, {.device = device()}).condition_estimate.value();
  EXPECT_GE(estimate, condition / 3);
  EXPECT_LE(estimate, condition * std::sqrt(2.0));
}

TEST_P(SolveTypes, RefusalsNameTheCallersRowsAndColumns) {
  for_each_type([]<class T>(T) {
    const SolveOptions options{.device = device()};
    auto a = random_matrix<T>(50, 50, 1);
    // Singular only over the complex numbers, where T is complex.
    const Complex factor = kIsComplex<T> ? Complex(0, 2) : Complex(2);
    const T multiple = converted<T>(column_major(&factor, 1, 1))(0, 0);
    for (Index j = 0; j < 50; ++j) a(9, j) = multiple * a(4, j);
    EXPECT_THROW(factorize(a, options), SingularError);
    for (Index i = 0; i < 50; ++i) a(i, 6) = 0;
    EXPECT_ERROR(factorize(a, options), SingularError, "column 7 is zero");
    a(2, 4) = std::numeric_limits<PartOf<T>>::quiet_NaN();
    EXPECT_ERROR(factorize(a, options), InputError, "a NaN in row 3, column 5");
  });
  const float small = 1e-30F;
  const float large = 1e30F;
  EXPECT_ERROR(solve(column_major(&small, 1, 1), column_major(&large, 1, 1), {.device = device()}),
               NoAnswerError, "too large for FP32");
  const Complex huge(1.5e308, 1.5e308);
  EXPECT_ERROR(factorize(column_major(&huge, 1, 1), {.device = device()}), InputError, "modulus too large");
}

TEST_P(SolveTypes, RandomSystemsAreSolvedWithinTheirBounds) {
  for_each_type([]<class T>(T) {
    test::expect_property([] {
      const auto n = *rc::gen::inRange<Index>(1, 40);
      const auto seed = *rc::gen::arbitrary<std::uint32_t>();
      const double condition = std::pow(10.0, *rc::gen::inRange(0, 11));
      // Turning each row and column in the complex plane keeps the singular values.
      auto a = converted<Complex>(general_matrix(n, Spectrum::kGeometric, condition, seed));
      for (Index i = 0; i < n * n && kIsComplex<T>; ++i)
        a.data()[i] *= std::polar(1.0, 3 * (random_uniform(seed, i % n) + random_uniform(seed, n + i / n)));
      expect_solved(converted<T>(a), {.device = device()}, *rc::gen::inRange(1, 4));
    });
  });
}

TEST_P(SolveTypes, ThePublicComplexMatrixIsSolved) {
  HEADROOM_NEEDS_DATA();
  const auto a = std::get<ComplexMatrix>(read_any_matrix(test::data_folder() / "matrices/young1c.mtx"));
  EXPECT_LE(expect_solved(a, {.device = device()}).forward_error_bound, 1e-9);
}

}  // namespace
}  // namespace headroom::linear

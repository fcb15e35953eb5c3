// The kernels for small systems, against the check in extended precision.
#include "linear/small/small.hpp"

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <cmath>

#include "base/random.hpp"
#include "linear/check/reference.hpp"
#include "linear/spectra.hpp"
#include "linear/stack/any_stack.hpp"
#include "linear/systems.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/property.hpp"

namespace headroom::linear {
namespace {

class SmallSystems : public test::OnEveryDevice {};
HEADROOM_ON_EVERY_DEVICE(SmallSystems);

/// Matrices side by side, with random entries.
template <class T>
BasicMatrix<T> random_row(Index rows, Index columns, Index count, std::uint64_t seed) {
  BasicMatrix<T> all(rows, columns * count);
  auto* parts = reinterpret_cast<PartOf<T>*>(all.data());
  for (Index i = 0; i < rows * columns * count * EntryType::of<T>().parts(); ++i)
    parts[i] = static_cast<PartOf<T>>(random_uniform(seed, i));
  return all;
}

template <class T>
AnyOutputStack stack_in(BasicMatrix<T>& all, Index count, bool transposes = false) {
  const Index columns = all.columns() / count;
  const MatrixView<T> first = columns_of(all.view(), 0, columns);
  return {transposes ? transposed(first) : first, {{count, all.rows() * columns}}};
}

AnyView system_of(const AnyStack& stack, Index index) { return matrix_at(stack, stack.axes, index); }

template <class A, class B>
void expect_all_solved(Device device, Index n, Index columns, Index count, bool by_rows, bool is_resident) {
  SCOPED_TRACE(testing::Message() << EntryType::of<A>().name() << ' ' << EntryType::of<B>().name() << ' '
                                  << n);
  auto a = random_row<A>(n, n, count, n);
  auto b = random_row<B>(n, columns, count, n + 1);
  const Device place = is_resident ? device : Device::cpu();
  auto a_there = a.to(place);
  auto x_there = b.to(place);
  std::vector<SolveInfo> infos(count);
  const auto left =
      small::solve(stack_in(a_there, count, by_rows), stack_in(x_there, count), stack_in(x_there, count), {},
                   plan_execution(Request{.device = device}, {}), infos);
  ASSERT_EQ(left, std::vector<Index>());
  auto x = x_there.to(Device::cpu());
  for (Index i = 0; i < count; ++i) {
    const SolutionCheck check =
        check_solution(system_of(stack_in(a, count, by_rows), i), system_of(stack_in(b, count), i),
                       system_of(stack_in(x, count), i));
    ASSERT_TRUE(check.passed) << i;
    EXPECT_LE(infos[i].componentwise_error, check.componentwise_tolerance);
    EXPECT_LE(infos[i].backward_error, 2 * infos[i].componentwise_error);
    EXPECT_EQ(infos[i].device, device);
  }
}

TEST_P(SmallSystems, OfEachOrderAndTypeAreSolvedByTheKernelAlone) {
  using Complex = std::complex<double>;
  for (const Index n : {1, 2, 3, 5, 8, 16, 17, 32, 33, 48}) {
    expect_all_solved<double, double>(device(), n, 1 + n % 3, 37, n % 2 == 0, n != 5);
    expect_all_solved<Complex, Complex>(device(), n, 2, 9, n % 2 == 1, n != 8);
    expect_all_solved<float, float>(device(), n, 1, 5, false, n != 3);
    expect_all_solved<float, Complex>(device(), n, 2, 5, true, n != 16);
    expect_all_solved<std::complex<float>, std::complex<float>>(device(), n, 1, 5, true, n != 2);
  }
  for (const Index n : {64, 65, 96, device().is_gpu() ? 128 : 95})
    expect_all_solved<double, double>(device(), n, 2, 5, true, true);
}

TEST(SmallSystemsOnGpu, OfEachPanelShapeAreSolvedByBlockedFactors) {
  HEADROOM_NEEDS_GPU();
  for (const Index n : {129, 200, 530, 1100})
    expect_all_solved<double, double>(Device::gpu(), n, 1 + n % 4, 4, n % 2 == 0, n != 200);
  expect_all_solved<std::complex<float>, std::complex<float>>(Device::gpu(), 70, 3, 4, false, false);
}

TEST(SmallSystemsOnGpu, TakeManyRightHandSidesAndMoreSystemsThanABatch) {
  HEADROOM_NEEDS_GPU();
  expect_all_solved<double, double>(Device::gpu(), 130, 130, 3, true, true);
  expect_all_solved<double, double>(Device::gpu(), 3, 200, 5, true, true);
  expect_all_solved<double, double>(Device::gpu(), 3, 33, 66000, true, true);
}

TEST(SmallSystemsOnCpu, AreSolvedWithEveryInstructionSet) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    expect_all_solved<double, double>(Device::cpu(), 13, 2, 21, true, true);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_P(SmallSystems, GetTheSameBitsWhateverTheirNeighbours) {
  constexpr Index kCount = 3001;
  Matrix a = random_row<double>(7, 7, kCount, 1);
  Matrix b = random_row<double>(7, 1, kCount, 2);
  Matrix x(7, kCount);
  solve_any_stack(stack_in(a, kCount), stack_in(b, kCount), stack_in(x, kCount), {.device = device()},
                  nullptr);
  for (Index i = 0; i < kCount; i += 100) {
    const Matrix alone =
        solve(columns_of(a.view(), 7 * i, 7), columns_of(b.view(), i, 1), {.device = device()}).x;
    EXPECT_THAT(alone.values(), testing::ElementsAreArray(&x(0, i), 7)) << i;
  }
}

// The solutions replace b, so a system that is left to the driver must find its own untouched.
TEST_P(SmallSystems, OfAnyConditionAndScaleAreRightInOneStack) {
  test::expect_property([] {
    constexpr Index kCount = 11;
    const auto n = *rc::gen::inRange<Index>(2, 20) + *rc::gen::element(0, 0, 0, 60);
    const auto seed = *rc::gen::arbitrary<std::uint32_t>();
    Matrix a(n, n * kCount);
    Matrix b = random_row<double>(n, 2, kCount, seed);
    for (Index system = 0; system < kCount; ++system) {
      const double condition = std::pow(10.0, *rc::gen::resize(100, rc::gen::inRange(0, 14)));
      const int spread = *rc::gen::element(0, 0, 30, 500);
      const Matrix core = general_matrix(n, Spectrum::kGeometric, condition, seed + system);
      for (Index i = 0; i < n * n; ++i)
        a(i % n, system * n + i / n) = core.data()[i] * std::exp2(spread * random_uniform(seed, i % n));
    }
    Matrix x = b.to(Device::cpu());
    std::vector<SolveInfo> infos;
    solve_any_stack(stack_in(a, kCount), stack_in(x, kCount), stack_in(x, kCount), {.device = device()},
                    &infos);
    for (Index i = 0; i < kCount; ++i) {
      const auto of = [&](Matrix& all) { return system_of(stack_in(all, kCount), i); };
      RC_ASSERT(check_solution(of(a), of(b), of(x)).given(infos[i]).passed);
    }
  });
}

TEST_P(SmallSystems, ThatAreSingularNeverPassEvenWithAConsistentRightHandSide) {
  constexpr Index kCount = 500;
  for (const Index n : {2, 3, 6, 20, 40, 70}) {
    Matrix a = random_row<double>(n, n, kCount, n);
    Matrix b(n, kCount);
    for (Index system = 0; system < kCount; ++system) {
      const auto own = columns_of(a.view(), system * n, n);
      for (Index j = 0; j < n; ++j) {
        for (Index i = 0; i < n; ++i) own(i, j) = std::round(999 * own(i, j));
        own(system % n, j) = 3 * own((system + 1) % n, j) - (n > 2 ? 7 * own((system + 2) % n, j) : 0);
      }
      store_row_sums(View(own), columns_of(b.view(), system, 1));
    }
    const auto left = small::solve(stack_in(a, kCount), stack_in(b, kCount), stack_in(b, kCount), {},
                                   plan_execution(Request{.device = device()}, {}), {});
    EXPECT_EQ(std::ssize(left.value()), kCount) << n;
  }
}

TEST_P(SmallSystems, NameTheOneThatIsBad) {
  Matrix a = random_row<double>(4, 4, 100, 1);
  Matrix b = random_row<double>(4, 1, 100, 2);
  Matrix x(4, 100);
  const auto run = [&] {
    solve_any_stack(stack_in(a, 100), stack_in(b, 100), stack_in(x, 100), {.device = device()}, nullptr);
  };
  b(2, 77) = HUGE_VAL;
  EXPECT_ERROR(run(), InputError, "system [77]: right-hand side 1 holds an infinity");
  b(2, 77) = 1;
  a(1, 4 * 31) = NAN;
  EXPECT_ERROR(run(), InputError, "system [31]: the matrix holds a NaN in row 2, column 1");
  const std::array<float, 2> sides{1e-30F, 1e30F};
  EXPECT_ERROR(solve(column_major(sides.data(), 1, 1), column_major(&sides[1], 1, 1), {.device = device()}),
               NoAnswerError, "too large");
}

}  // namespace
}  // namespace headroom::linear

#include "headroom/stack.hpp"

#include <algorithm>

#include "linear/check/reference.hpp"
#include "linear/generate.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom::linear {
namespace {

constexpr Index kStackOrder = 5;

/// Square matrices that lie one after another in the columns of `entries`.
StackView<double> packed_stack(Matrix& entries, const std::vector<Index>& lengths) {
  StackView<double> stack{column_major(entries.data(), kStackOrder, kStackOrder), {}};
  Index stride = entries.rows() * entries.columns();
  for (const Index length : lengths) stack.axes.push_back({length, stride /= length});
  return stack;
}

Matrix random_squares(Index count, std::uint64_t seed) {
  return uniform_matrix(kStackOrder, kStackOrder * count, seed);
}

MatrixView<double> square_at(Matrix& entries, Index index) {
  return columns_of(entries.view(), index * kStackOrder, kStackOrder);
}

class Stacks : public test::OnEveryDevice {};
HEADROOM_ON_EVERY_DEVICE(Stacks);

TEST_P(Stacks, BroadcastAsInNumPy) {
  Matrix a = random_squares(2, 1);
  Matrix b = random_squares(3, 2);
  Matrix x(kStackOrder, 6 * kStackOrder);
  Matrix transposed_x(kStackOrder, 6 * kStackOrder);
  const StackView<double> backwards{square_at(b, 2), {{3, -kStackOrder * kStackOrder}}};
  std::vector<SolveInfo> infos;
  solve_stack(packed_stack(a, {2, 1}), backwards, packed_stack(x, {2, 3}), {.device = device()}, &infos);
  const StackFactorization factors(packed_stack(a, {2, 1}), {.device = device()});
  factors.solve_into(backwards, packed_stack(transposed_x, {2, 3}), {.transposed = true});
  EXPECT_EQ(factors.infos().size(), 2);
  ASSERT_EQ(infos.size(), 6);
  for (Index i = 0; i < 6; ++i) {
    const auto matrix = square_at(a, i / 3);
    const auto sides = square_at(b, 2 - i % 3);
    EXPECT_TRUE(check_solution(matrix, sides, square_at(x, i)).passed) << i;
    EXPECT_TRUE(check_solution(transposed(matrix), sides, square_at(transposed_x, i)).passed) << i;
    EXPECT_EQ(infos[i].device, device());
  }
}

TEST_P(Stacks, NameTheSystemThatFails) {
  Matrix a = random_squares(6, 1);
  Matrix b = random_squares(6, 2);
  const auto matrices = packed_stack(a, {2, 3});
  const auto sides = packed_stack(b, {2, 3});
  for (Index j = 0; j < kStackOrder; ++j) square_at(a, 5)(0, j) = 0;
  EXPECT_ERROR(solve_stack(matrices, sides, sides, {.device = device()}), SingularError, "system [1, 2]: ");
  square_at(a, 1)(0, 0) = NAN;
  EXPECT_ERROR(StackFactorization(matrices, {.device = device()}), InputError, "system [0, 1]: ");
}

TEST_P(Stacks, ReportRisingProgressAndCanBeCancelled) {
  Matrix a = random_squares(4, 1);
  Matrix b = random_squares(4, 2);
  const auto matrices = packed_stack(a, {4});
  const auto sides = packed_stack(b, {4});
  std::vector<double> shares;
  const Progress record = [&](double share) {
    shares.push_back(share);
    return true;
  };
  const auto expect_rising = [&] {
    ASSERT_GE(shares.size(), 2);
    EXPECT_LT(shares.front(), 1);
    EXPECT_EQ(shares.back(), 1);
    EXPECT_TRUE(std::ranges::is_sorted(shares));
    shares.clear();
  };
  solve_stack(matrices, sides, sides, {.device = device(), .threads = 1, .progress = record});
  expect_rising();
  const StackFactorization factors(matrices, {.device = device(), .factor = Factor::kFp64});
  factors.solve_into(sides, sides, {.progress = record});
  expect_rising();
  const Progress stop = [](double /*share*/) { return false; };
  EXPECT_THROW(solve_stack(matrices, sides, sides, {.device = device(), .progress = stop}), Cancelled);
}

TEST(StackAxes, AreRefusedUnlessTheyFit) {
  Matrix a = random_squares(6, 1);
  Matrix x = random_squares(6, 2);
  const auto matrices = packed_stack(a, {2, 3});
  const auto one = StackView<double>{square_at(a, 0), {}};
  EXPECT_ERROR(solve_stack(matrices, one, packed_stack(x, {3, 2})), InputError, "must broadcast");
  EXPECT_ERROR(solve_stack(one, matrices, packed_stack(x, {3})), InputError, "must broadcast");
  const auto solve_along = [&](StackAxis axis, double* data) {
    std::vector<SolveInfo> infos(1);
    solve_stack(one, one, StackView<double>{column_major(data, kStackOrder, kStackOrder), {axis}}, {},
                &infos);
    return infos.size();
  };
  EXPECT_ERROR(solve_along({-1, 25}, x.data()), InputError, "length -1");
  EXPECT_ERROR(solve_along({2, 0}, x.data()), InputError, "stride of zero");
  EXPECT_ERROR(solve_along({2, 25}, nullptr), InputError, "at address");
  EXPECT_EQ(solve_along({0, 25}, nullptr), 0);
}

}  // namespace
}  // namespace headroom::linear

#include "linear/transfer.hpp"

#include "linear/check/reference.hpp"
#include "linear/generate.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom::linear {
namespace {

class Upload : public test::OnEveryDevice {};
HEADROOM_ON_EVERY_DEVICE(Upload);

TEST_P(Upload, SlabsAreMeasuredAsTheWholeIs) {
  constexpr Index kOrder = 301;
  const Matrix entries = uniform_matrix(2 * kOrder, kOrder, 1);
  const AnyView real = column_major(entries.data(), kOrder, kOrder);
  const AnyView complex =
      column_major(reinterpret_cast<const std::complex<double>*>(entries.data()), kOrder, kOrder);
  const auto kernels = open_kernels(plan_execution(Request{.device = device()}, {}));
  for (const AnyView& a : {real, real.adjoint(), complex, complex.adjoint()}) {
    Array storage(*kernels);
    Array results(*kernels);
    const Resident resident = upload_in_slabs(*kernels, a, storage, 7);
    const Index n = real_rows(a);
    double* both = results.reserve(2 * n);
    kernels->row_magnitudes(resident.matrix, nullptr, both, both + n);
    const std::vector<double> whole = download(*kernels, both, 2 * n);
    for (Index row = 0; row < n; ++row) {
      ASSERT_EQ(resident.rows->maxima[row], whole[row]);
      ASSERT_NEAR(resident.rows->sums[row], whole[n + row], 1e-11);
    }
  }
}

TEST(LargeUpload, IsSolvedInEitherOrderAndStillNamesANan) {
  HEADROOM_NEEDS_GPU();
  Matrix a = uniform_matrix(8000, 8000, 1);
  const Matrix b = uniform_matrix(8000, 1, 2);
  for (const View view : {View(a.view()), transposed(View(a.view()))}) {
    EXPECT_TRUE(check_solution(view, b, solve(view, b, {.device = Device::gpu()}).x).passed);
  }
  a.view()(5, 7000) = std::nan("");
  EXPECT_ERROR(solve(a, b, {.device = Device::gpu()}), InputError, "row 6, column 7001");
}

}  // namespace
}  // namespace headroom::linear

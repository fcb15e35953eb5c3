// The C++ functions for fits and determinants. Python's tests compare both with LAPACK.
#include "headroom/lstsq.hpp"

#include <gmock/gmock.h>

#include "headroom/sparse.hpp"
#include "linear/dense/variants.hpp"
#include "linear/spectra.hpp"
#include "linear/systems.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom::linear {
namespace {

using Fits = test::OnEveryDevice;
HEADROOM_ON_EVERY_DEVICE(Fits);

TEST_P(Fits, ClimbFromFp32GramMatricesToQr) {
  const WithoutShortCuts ladder;
  const Matrix mixing = uniform_matrix(3000, 70, 1);
  const Matrix exact = uniform_matrix(70, 5, 2);
  const char* next = device().is_gpu() ? "shifted gram" : "qr";
  for (const auto& [condition, method] :
       {std::pair{1e2, "fp32 gram"}, {1e6, "fp64 gram"}, {1e10, next}, {2e13, "qr"}}) {
    const Matrix a = test::product(mixing, general_matrix(70, Spectrum::kGeometric, condition, 3));
    const auto [x, info] = lstsq(a, test::product(a, exact), {.device = device()});
    EXPECT_EQ(info.method, method);
    EXPECT_LE(test::forward_error(x, exact), 1e-15 * condition);

    const Matrix shortest = test::product(mixing, exact);
    const auto wide =
        lstsq(transposed(a.view()), test::product(transposed(a.view()), shortest), {.device = device()});
    EXPECT_EQ(wide.info.method, condition > 1e6 ? "qr" : method);
    EXPECT_LE(test::forward_error(wide.x, shortest), 1e-15 * condition);
  }
}

TEST_P(Fits, NeverTakeARankDeficientMatrixFromItsGramMatrix) {
  const WithoutShortCuts ladder;
  for (int seed = 0; seed < 40; ++seed) {
    Matrix a = uniform_matrix(2000, 4, seed);
    for (Index i = 0; i < a.rows(); ++i) {
      a(i, 0) = 0.1 * (seed + 1);
      a(i, 3) = a(i, 0) + a(i, 1) / 1000;
    }
    EXPECT_ERROR(lstsq(a, test::row_sums(a), {.device = device()}), SingularError, "rank 3");
  }
}

TEST_P(Fits, ReportRisingProgressAndCanBeCancelled) {
  const Matrix a = uniform_matrix(5000, 30, 1);
  const Matrix b = uniform_matrix(5000, 1, 2);
  std::vector<double> shares;
  lstsq(a, b,
        {.device = device(), .progress = [&](double share) { return shares.emplace_back(share) <= 1; }});
  EXPECT_TRUE(std::ranges::is_sorted(shares));
  EXPECT_EQ(shares.back(), 1);
  EXPECT_THROW(lstsq(a, b, {.device = device(), .progress = [](double /*share*/) { return false; }}),
               Cancelled);
}

// The second difference matrix of order n has the determinant n + 1.
TEST(Slogdet, OfEachStorageIsTheClosedForm) {
  constexpr Index kN = 601;
  const Matrix a =
      test::matrix_of(kN, [](Index i, Index j) { return i == j ? -2 : (std::abs(i - j) == 1 ? 1 : 0); });
  SparseMatrix sparse{.rows = kN, .columns = kN};
  for (Index i = 0; i < kN * kN; ++i) sparse.add(i % kN, i / kN, a.data()[i]);
  for (const bool takes_short_cuts : {true, false}) {
    const WithoutShortCuts restored;
    variants().takes_short_cuts = takes_short_cuts;
    for (const auto& [sign, log_abs] :
         {slogdet(a), slogdet(sparse), factorize(a).slogdet(), factorize(sparse).slogdet()}) {
      EXPECT_EQ(sign, -1.0);
      EXPECT_NEAR(log_abs, std::log(kN + 1), 1e-11);
    }
  }
  EXPECT_EQ(slogdet(Matrix(3, 3)).sign, 0.0);
}

}  // namespace
}  // namespace headroom::linear

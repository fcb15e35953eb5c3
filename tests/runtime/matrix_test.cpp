#include "headroom/matrix.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom {
namespace {

using MatrixMemory = test::OnEveryDevice;
HEADROOM_ON_EVERY_DEVICE(MatrixMemory);

TEST_P(MatrixMemory, StartsAsZeros) {
  for (const int n : {0, 3, 1000}) {
    const Matrix zeros = Matrix(n, n, device()).to(Device::cpu());
    EXPECT_EQ(std::ranges::count(zeros.values(), 0.0), n * n);
  }
}

TEST_P(MatrixMemory, SurvivesARoundTrip) {
  Matrix matrix(2, 3);
  matrix(1, 2) = 7;
  const Matrix back = matrix.to(device()).to(Device::cpu());
  EXPECT_EQ(back.values()[5], 7);
}

TEST_P(MatrixMemory, ALargeOneSurvivesToo) {
  Matrix matrix(4099, 4101);
  std::iota(matrix.values().begin(), matrix.values().end(), 0.0);
  EXPECT_TRUE(std::ranges::equal(matrix.to(device()).to(Device::cpu()).values(), matrix.values()));
}

TEST_P(MatrixMemory, SaysWhatItNeedsAndWhatIsAvailable) {
  EXPECT_ERROR(Matrix(1'000'000, 1'000'000, device()), MachineError, "needs 8.00 TB");
  EXPECT_ERROR(Matrix(1LL << 32, 1LL << 32, device()), MachineError, "available");
}

}  // namespace
}  // namespace headroom

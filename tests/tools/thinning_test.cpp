#include "tools/payoff/thinning.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "support/property.hpp"

namespace headroom::tools {
namespace {

using testing::ElementsAre;

Parameter counting(std::size_t length) {
  Parameter parameter{.name = "n", .values = std::vector<double>(length)};
  std::iota(parameter.values.begin(), parameter.values.end(), 0);
  return parameter;
}

TEST(Thinning, TakesRunsFromTheMiddleOfEqualParts) {
  EXPECT_THAT(thinned({counting(64), counting(64)}, 1.0 / 16)[0].values,
              ElementsAre(12, 13, 14, 15, 16, 17, 18, 19, 44, 45, 46, 47, 48, 49, 50, 51));
}

TEST(Thinning, SpreadsSingleValuesWhereOnlyOneParameterVaries) {
  EXPECT_THAT(thinned({counting(1), counting(64)}, 1.0 / 16)[1].values, ElementsAre(7, 23, 39, 55));
  EXPECT_THAT(thinned({counting(9)}, 0.1)[0].values, ElementsAre(4));
}

TEST(Thinning, MakesUpForTheLastParametersWholeRunsWithTheOthers) {
  const auto grid = thinned({counting(512), counting(512)}, 40.0 / (512 * 512));
  EXPECT_EQ(grid[0].values.size(), 5);
  EXPECT_EQ(grid[1].values.size(), 8);
}

TEST(Thinning, TakesNoWholeRunWhereFewerCombinationsAreWanted) {
  EXPECT_THAT(thinned({counting(12), counting(75)}, 1.0 / 226)[1].values, ElementsAre(35, 36, 37, 38));
}

TEST(Thinning, KeepsNeighboursInOrderAndAboutTheShareAskedFor) {
  test::expect_property([] {
    std::vector<Parameter> whole(*rc::gen::inRange(2, 5));
    double size = 1;
    for (Parameter& parameter : whole) {
      parameter = counting(*rc::gen::inRange(2, 300));
      size *= static_cast<double>(parameter.values.size());
    }
    const double wanted = std::max(1.0, size / *rc::gen::inRange(1, 5000));
    const auto part = thinned(whole, wanted / size);
    double kept = 1;
    for (std::size_t p = 0; p < part.size(); ++p) {
      const std::vector<double>& values = part[p].values;
      kept *= static_cast<double>(values.size());
      RC_ASSERT(std::ranges::includes(whole[p].values, values));
      for (std::size_t i = 0; i < values.size(); ++i)
        RC_ASSERT(values[i] == values[i - i % 8] + static_cast<double>(i % 8));
    }
    RC_ASSERT(kept >= wanted / 2 && kept <= 2 * wanted);
  });
}

}  // namespace
}  // namespace headroom::tools

#include "tools/lanes/latency.hpp"

#include <gtest/gtest.h>

#include <numeric>

namespace headroom::tools {
namespace {

TEST(Latency, TakesTheNearestRank) {
  std::vector<double> samples(1000);
  std::iota(samples.rbegin(), samples.rend(), 1);
  const Latency latency = summarize(samples);
  EXPECT_EQ(latency.median, 500);
  EXPECT_EQ(latency.p99, 990);
  EXPECT_EQ(latency.worst, 1000);
  for (std::size_t i = 0; i < kPermilles.size(); ++i)
    EXPECT_EQ(latency.percentiles[i], std::max(kPermilles[i], 1));
  EXPECT_EQ(summarize({7}).median, 7);
}

TEST(Latency, TheSearchFindsTheSmallestSizeThatIsEnough) {
  const std::vector sizes{8, 16, 24, 32, 40, 48, 56, 64};
  for (int needed = 1; needed <= 64; ++needed) {
    EXPECT_EQ(smallest_enough(sizes, [&](int size) { return size >= needed; }), (needed + 7) / 8 * 8);
  }
  EXPECT_EQ(smallest_enough(sizes, [](int) { return false; }), std::nullopt);
}

}  // namespace
}  // namespace headroom::tools

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "runtime/execution.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/memory/staging.hpp"
#include "support/machine.hpp"

namespace headroom {
namespace {

TEST(GpuCopy, ReturnsEveryWordAtSizesAroundItsStages) {
  HEADROOM_NEEDS_GPU();
  constexpr std::size_t kStaged = kSmallestStagedCopy / sizeof(std::uint32_t);
  for (const std::size_t words : {kStaged - 1, kStaged, 4 * kStaged, 4 * kStaged + 1, 70 * kStaged + 3}) {
    std::vector<std::uint32_t> sent(words);
    std::iota(sent.begin(), sent.end(), static_cast<std::uint32_t>(words));
    const DeviceBuffer<std::uint32_t> resident(gpu_queue(0), sent);
    EXPECT_TRUE(resident.download() == sent) << words;
  }
}

TEST(GpuCopy, KeepsTheUploadsOfTwoLanesApart) {
  HEADROOM_NEEDS_GPU();
  constexpr std::size_t kWords = kSmallestStagedCopy;
  const auto lanes = split_lanes({{.sms = 8}, {}});
  std::vector<DeviceBuffer<std::uint32_t>> resident(8);
  for (std::uint32_t i = 0; i < resident.size(); ++i) {
    const std::vector sent(kWords, i);
    resident[i] = DeviceBuffer<std::uint32_t>(gpu_queue(0, lanes[i % 2].stream()), sent);
  }
  for (std::uint32_t i = 0; i < resident.size(); ++i)
    EXPECT_TRUE(resident[i].download() == std::vector(kWords, i)) << i;
}

}  // namespace
}  // namespace headroom

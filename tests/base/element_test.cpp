#include "base/element.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace headroom {
namespace {

TEST(Element, KnowsTheLandmarksOfFloat16) {
  EXPECT_EQ(from_float16(0x3c00), 1);
  EXPECT_EQ(from_float16(0x0001), 0x1p-24F);
  EXPECT_EQ(from_float16(0xfbff), -65504);
  EXPECT_EQ(from_float16(0x7c00), HUGE_VALF);
  EXPECT_EQ(to_float16(65519), 0x7bff);
  EXPECT_EQ(to_float16(65520), 0x7c00);
  EXPECT_EQ(to_float16(-1e30F), 0xfc00);
}

TEST(Element, KeepsNan) {
  EXPECT_TRUE(std::isnan(round_to(ElementType::kFloat16, NAN)));
  EXPECT_TRUE(std::isnan(round_to(ElementType::kBFloat16, std::bit_cast<float>(0x7fffffffU))));
}

void expect_rounding_to_nearest_even(float (*widen)(std::uint16_t), std::uint16_t (*narrow)(float),
                                     std::uint16_t largest) {
  for (std::uint16_t bits = 0; bits < largest; ++bits) {
    const float low = widen(bits);
    const float middle = low + (widen(bits + 1) - low) / 2;
    ASSERT_EQ(narrow(low), bits);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(narrow(middle), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(middle, HUGE_VALF)), bits + 1);
  }
}

TEST(Element, RoundsEveryGapToNearestEven) {
  expect_rounding_to_nearest_even(from_float16, to_float16, 0x7bff);
  expect_rounding_to_nearest_even(from_bfloat16, to_bfloat16, 0x7f7f);
}

}  // namespace
}  // namespace headroom

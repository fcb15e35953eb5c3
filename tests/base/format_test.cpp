#include <gtest/gtest.h>

#include "base/table.hpp"
#include "base/units.hpp"
#include "headroom/error.hpp"

namespace headroom {
namespace {

TEST(Units, KeepThreeDigits) {
  EXPECT_EQ(format_bytes(12), "12 bytes");
  EXPECT_EQ(format_bytes(1.5e9), "1.50 GB");
  EXPECT_EQ(format_bytes(999.9e6), "1.00 GB");
  EXPECT_EQ(format_seconds(12.34e-3), "12.3 ms");
  EXPECT_EQ(format_seconds(0.99999), "1.00 s");
  EXPECT_EQ(format_seconds(250e-6), "250 us");
}

TEST(Units, TimesNeedAUnit) {
  EXPECT_DOUBLE_EQ(parse_seconds("50us"), 50e-6);
  EXPECT_DOUBLE_EQ(parse_seconds("1.5 ms"), 1.5e-3);
  for (const char* text : {"", "50", "ms", "-1s", "infs", "2 weeks"})
    EXPECT_THROW(parse_seconds(text), InputError);
}

TEST(Table, AlignsNumbersRightAndWordsLeft) {
  EXPECT_EQ(format_table({{"name", "count"}, {"a", "7"}, {"longer", "-12"}}),
            "name    count\n"
            "a           7\n"
            "longer    -12\n");
}

}  // namespace
}  // namespace headroom

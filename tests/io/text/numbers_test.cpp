#include "io/text/numbers.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "support/property.hpp"

namespace headroom::io {
namespace {

TEST(Numbers, DecimalsRoundAsInTheCLibrary) {
  test::expect_property([] {
    const auto digits = [](int fewest) {
      return *rc::gen::container<std::string>(*rc::gen::inRange(fewest, 12),
                                              rc::gen::elementOf(std::string("0123456789")));
    };
    const std::string whole = digits(1);
    const std::string fraction = digits(0);
    const double expected = std::strtod((whole + '.' + fraction).c_str(), nullptr);
    RC_ASSERT(parse_formatted(whole + '.' + fraction, DecimalMark::kPoint).value_or(-1) == expected);
    RC_ASSERT(parse_formatted(whole + ',' + fraction, DecimalMark::kComma).value_or(-1) == expected);
  });
}

TEST(Numbers, TakeATypographicMinusAndOneCurrencySign) {
  EXPECT_EQ(parse_formatted("\u22121,200.5", DecimalMark::kPoint), -1200.5);
  EXPECT_EQ(parse_formatted("\u00A3 5", DecimalMark::kPoint), 5);
  for (const char* text : {"$", "$$5", "$5$", "5$5", "\u2212-5", "1.2.3", "1..", "."}) {
    EXPECT_FALSE(parse_formatted(text, DecimalMark::kPoint)) << text;
  }
}

}  // namespace
}  // namespace headroom::io

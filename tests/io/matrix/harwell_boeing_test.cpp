#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>

#include "headroom/io.hpp"
#include "headroom/solve.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using testing::ElementsAre;

std::vector<double> read_boeing(const std::string& text) {
  const Matrix matrix = read_matrix(test::Scratch().file("a.rb", text));
  return {matrix.values().begin(), matrix.values().end()};
}

/// A 2 x 2 matrix with entries at (1, 1), (2, 1) and (2, 2).
std::vector<double> read_boeing_as(const std::string& type, const std::string& format,
                                   const std::string& values) {
  return read_boeing(
      fmt::format("title\n3 1 1 1\n{} 2 2 3 0\n(3I2) (3I1) {}\n 1 3 4\n122\n{}", type, format, values));
}

TEST(HarwellBoeing, ReadsEveryRealType) {
  EXPECT_THAT(read_boeing_as("RUA", "(3F4.1)", " 1.5 2.0 3.0\n"), ElementsAre(1.5, 2, 0, 3));
  EXPECT_THAT(read_boeing_as("rsa", "(2f4.1)", " 1.5 2.0\n 3.0"), ElementsAre(1.5, 2, 2, 3));
  EXPECT_THAT(read_boeing_as("iua", "(3I2)", "11-2 3"), ElementsAre(11, -2, 0, 3));
  EXPECT_THAT(read_boeing_as("PSA", "", ""), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(read_boeing_as("RZA", "(3F4.1)", " 0.0 2.0   0"), ElementsAre(0, 2, -2, 0));
}

TEST(HarwellBoeing, ReadsNumbersAsFortranDoes) {
  EXPECT_THAT(read_boeing_as("RUA", "(1P3D8.1)", " 1.5D+01-2.0d-01-3.0-100"),
              ElementsAre(15, -0.2, 0, -3e-100));
  EXPECT_THAT(read_boeing_as("RUA", "(3E8.1)", " 1.5E 01 2.0E 00 3.0E-01"), ElementsAre(15, 2, 0, 0.3));
  EXPECT_THAT(read_boeing_as("RUA", "(1P,3F5.1)", " 15.0 20.0 30.0"), ElementsAre(1.5, 2, 0, 3));
  EXPECT_THAT(read_boeing_as("RUA", "(3(1X,ES25.16E3))", "1.5e0 2. 3.0"), ElementsAre(1.5, 2, 0, 3));
}

TEST(HarwellBoeing, ReadsGroupsSpacingAndScales) {
  const auto expected = ElementsAre(1.5, -2, 0, -3);
  EXPECT_THAT(read_boeing_as("RUA", "(2(E12.4,1X))", "  0.1500E+01  -0.2000E+01 \n -0.3000E+01"), expected);
  EXPECT_THAT(read_boeing_as("RUA", "(3(F4.1,1X))", " 1.5 -2.0 -3.0"), expected);
  EXPECT_THAT(read_boeing_as("RUA", "(2X,F3.1,2F4.1,3X)", "  1.5-2.0-3.0"), expected);
  EXPECT_THAT(read_boeing_as("RUA", "(SP,T3,2(2(F4.1),TR2))", "  +1.5-2.0  -3.0"), expected);
  EXPECT_THAT(read_boeing_as("RUA", "(-1P,F4.2,0P,F4.1,2PF6.1)", "0.15-2.0-300.0"), expected);
  // Later lines start at the last group, under the last scale.
  EXPECT_THAT(read_boeing_as("RUA", "(F3.1,(F4.1))", "1.5-2.0\n-3.0"), expected);
  EXPECT_THAT(read_boeing_as("RUA", "(F3.1,1P,F5.1)", "1.5-20.0\n-30."), expected);
  for (const char* format : {"(2X)", "(F4.1,(1X))", "(3A4)", "(F4.1/F4.1)", "(F4.1,T2,F4.1)", "(BZ,3F4.1)",
                             "(9999(9999(9999(1X))),F4.1)", "(9999(9999F4.1))"}) {
    EXPECT_ERROR(read_boeing_as("RUA", format, ""), InputError, "is no row of numbers");
  }
}

TEST(HarwellBoeing, ReadsUntidyTextAndAddsRepeatedEntries) {
  EXPECT_THAT(read_boeing("\r\n 3 1 1 1\r\n\r\n  rra 2 1 3\r\n(2I1)(3I1)(3F4.1)\r\n   14\r\n  212 \r\n\r\n  "
                          "-1.5-2.0-3.0\r\n\r\n"),
              ElementsAre(-2, -4.5));
}

TEST(HarwellBoeing, PassesOverRightHandSides) {
  EXPECT_THAT(
      read_boeing("t\n4 1 1 1 1\nRUA 1 1 1 0\n(2I2) (1I2) (1F4.1) (1F4.1)\nF 1 0\n 1 2\n 1\n 5.0\n 9.0\n"),
      ElementsAre(5));
}

TEST(HarwellBoeing, NamesTheLineAndTheCause) {
  EXPECT_ERROR(read_boeing_as("RSE", "(3F4.1)", ""), InputError,
               "line 3: the matrix is a list of finite elements");
  EXPECT_ERROR(read_boeing_as("RUA", "", ""), InputError, "line 4: expected 3 Fortran formats");
  EXPECT_ERROR(read_boeing_as("RUA", "(0F4.1)", ""), InputError, "line 4: the format '(0F4.1)'");
  EXPECT_ERROR(read_boeing_as("RUA", "(3F4.1)", ""), InputError, "truncated: it ends inside the values");
  EXPECT_ERROR(read_boeing_as("RUA", "(3F4.1)", " 1.5 2.0"), InputError, "line 7: expected 3 values");
  EXPECT_ERROR(read_boeing_as("RUA", "(3F4.1)", " 1.5 NaN 1.0"), InputError,
               "line 7: the value 'NaN' is NaN");
  EXPECT_ERROR(read_boeing_as("RUA", "(3F4.1)", " 1.5  20 1.0"), InputError,
               "line 7: the value '20' is ambiguous");
  EXPECT_ERROR(read_boeing_as("RZA", "(3F4.1)", " 1.5 2.0 3.0"), InputError, "only zeros on its diagonal");
  EXPECT_ERROR(read_boeing_as("PUA", "", "1"), InputError, "line 7: found '1' after the 3 entries");
}

TEST(HarwellBoeing, RefusesIndicesOutsideTheMatrix) {
  const std::string header = "t\n2 1 1 0\nPUA 2 2 2\n(3I2) (2I2)\n";
  EXPECT_ERROR(read_boeing(header + "0 1 2\n1 2"), InputError, "line 5: the column pointer '0'");
  EXPECT_ERROR(read_boeing(header + "1 3 2\n1 2"), InputError, "line 5: the column pointer '2'");
  EXPECT_ERROR(read_boeing(header + "1 2 2\n1 2"), InputError, "line 5: the column pointers count 1 entries");
  EXPECT_ERROR(read_boeing(header + "1 2 3\n1 3"), InputError, "line 6: the row '3'");
  EXPECT_ERROR(read_boeing("t\n2 1 1 0\nPUA 900000 900000 5\n(3I2) (2I2)\n"), InputError,
               "line 3: the file is truncated");
}

TEST(HarwellBoeing, ReadsAnyLayoutOfTouchingFields) {
  test::expect_property([] {
    const int count = *rc::gen::inRange(1, 30);
    const int a_line = *rc::gen::inRange(1, 9);
    std::vector<double> column;
    std::string rows;
    std::string values;
    for (int row = 1; row <= count; ++row) {
      column.push_back(*rc::gen::inRange(-999'999, 999'999) / 7e3);
      const char* end = row % a_line == 0 || row == count ? "\n" : "";
      rows += fmt::format("{:2}{}", row, end);
      values += fmt::format("{:23.16E}{}", column.back(), end);
    }
    RC_ASSERT(read_boeing(fmt::format("t\n0 0 0 0\nRRA {0} 1 {0}\n(2I2) ({1}I2) ({1}E23.16)\n 1{2:2}\n{3}{4}",
                                      count, a_line, count + 1, rows, values)) == column);
  });
}

TEST(HarwellBoeing, ReadsAndSolvesArc130) {
  HEADROOM_NEEDS_DATA();
  const Matrix a = read_matrix(test::data_folder() / "matrices/arc130.rua");
  ASSERT_EQ(a.rows(), 130);
  EXPECT_EQ(a(0, 0), 1.000000408955316);
  EXPECT_NEAR(std::reduce(a.values().begin(), a.values().end()), -4717871.064029914, 1e-6);
  Matrix b(130, 1);
  for (std::size_t i = 0; i < a.values().size(); ++i) b.values()[i % 130] += a.values()[i];
  const Solution solution = solve(a, b, {.device = Device::cpu(), .estimate_error = true});
  for (const double x : solution.x.values())
    EXPECT_LE(std::abs(x - 1), solution.info.forward_error_bound.value());
}

}  // namespace
}  // namespace headroom

// Complex and FP32 entries, in every format.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <limits>

#include "headroom/io.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using namespace std::complex_literals;
using Complex = std::complex<double>;
using ComplexValues = std::vector<Complex>;

ComplexValues read_complex(const std::string& text) {
  const auto matrix = std::get<BasicMatrix<Complex>>(read_any_matrix(test::Scratch().file("a.txt", text)));
  return {matrix.values().begin(), matrix.values().end()};
}

ComplexValues market(const std::string& kind, const std::string& body) {
  return read_complex("%%MatrixMarket matrix " + kind + "\n" + body);
}

/// A 2 x 2 matrix with entries at (2, 1) and (2, 2). The second value's parts lie on two lines.
ComplexValues boeing(const std::string& type, const std::string& values) {
  return read_complex(
      fmt::format("title\n4 1 1 2\n{} 2 2 2 0\n(3I2) (2I1) (3F4.1)\n 1 2 3\n22\n{}", type, values));
}

TEST(MatrixTypes, ComplexMatrixMarketIsMirroredAsItsSymmetrySays) {
  const std::string entries = "2 2 2\n2 1 1 2\n\n 2 1 0 1D0\r\n";
  EXPECT_EQ(market("coordinate COMPLEX general", entries), (ComplexValues{0, 1. + 3i, 0, 0}));
  EXPECT_EQ(market("coordinate complex symmetric", entries), (ComplexValues{0, 1. + 3i, 1. + 3i, 0}));
  EXPECT_EQ(market("coordinate complex hermitian", entries), (ComplexValues{0, 1. + 3i, 1. - 3i, 0}));
  EXPECT_EQ(market("coordinate complex skew-symmetric", entries), (ComplexValues{0, 1. + 3i, -1. - 3i, 0}));
  EXPECT_EQ(market("array complex hermitian", "2 2\n4 0\n1 3\n5 0\n"),
            (ComplexValues{4, 1. + 3i, 1. - 3i, 5}));
  EXPECT_EQ(market("array complex skew-symmetric", "2 2\n1 3\n"), (ComplexValues{0, 1. + 3i, -1. - 3i, 0}));
}

TEST(MatrixTypes, ComplexHarwellBoeingIsMirroredAsItsSymmetrySays) {
  EXPECT_EQ(boeing("CUA", " 1.0-3.0 2.0\n 4.0\n"), (ComplexValues{0, 1. - 3i, 0, 2. + 4i}));
  EXPECT_EQ(boeing("csa", " 1.0-3.0 2.0\n 4.0\n"), (ComplexValues{0, 1. - 3i, 1. - 3i, 2. + 4i}));
  EXPECT_EQ(boeing("CHA", " 1.0-3.0 2.0\n 0.0\n"), (ComplexValues{0, 1. - 3i, 1. + 3i, 2}));
}

TEST(MatrixTypes, ComplexTextIsReadAsNumPyAndMatlabWriteIt) {
  EXPECT_EQ(read_complex(" (1.0e+00+2.0e-01j)  (-3.0e+00+-4.0e+00j)\n"),
            (ComplexValues{1. + 0.2i, -3. - 4i}));
  EXPECT_EQ(read_complex("1,2i\n-2.5e1J,1 - 2i\n3+i,3-i\n"),
            (ComplexValues{1, -25i, 3. + 1i, 2i, 1. - 2i, 3. - 1i}));
  EXPECT_EQ(read_complex("0,5;1,5+2,5i\n"), (ComplexValues{0.5, 1.5 + 2.5i}));
  EXPECT_EQ(read_complex("1,5+2,5i;2i\n"), (ComplexValues{1.5 + 2.5i, 2i}));
}

TEST(MatrixTypes, BadComplexInputIsNamed) {
  EXPECT_ERROR(market("coordinate complex general", "1 1 1\n1 1 2\n"), InputError,
               "line 3: expected 'row column real imaginary'");
  EXPECT_ERROR(market("array complex general", "1 1\n2 nan\n"), InputError, "line 3: the value 'nan'");
  EXPECT_ERROR(market("array complex hermitian", "1 1\n2 1\n"), InputError,
               "line 3: a Hermitian matrix has a real diagonal");
  EXPECT_ERROR(boeing("CUA", " 1.0-3.0 2.0\n"), InputError, "truncated");
  EXPECT_ERROR(read_complex("1,1+2+3i\n"), InputError, "line 1: the value '1+2+3i' in column 2");
  EXPECT_ERROR(read_complex("1 + 2i 3 + 4i\n"), InputError, "line 1: the value '+'");
  const test::Scratch scratch;
  EXPECT_ERROR(read_matrix(scratch.file("a.csv", "1+2j\n")), InputError, "a.csv: the matrix is complex");
  const Complex bad(1, std::numeric_limits<double>::infinity());
  write_matrix(scratch.path("a.npy"), column_major(&bad, 1, 1));
  EXPECT_ERROR(read_any_matrix(scratch.path("a.npy")), InputError, "is infinite");
}

template <class T, class FromText>
void expect_round_trips(const std::vector<T>& entries) {
  const test::Scratch scratch;
  for (const char* name : {"a.npy", "a.mtx", "a.csv"})
    write_matrix(scratch.path(name), column_major(entries.data(), 2, 2));
  EXPECT_TRUE(
      std::ranges::equal(std::get<BasicMatrix<T>>(read_any_matrix(scratch.path("a.npy"))).values(), entries));
  for (const char* name : {"a.mtx", "a.csv"}) {
    const auto matrix = std::get<BasicMatrix<FromText>>(read_any_matrix(scratch.path(name)));
    EXPECT_TRUE(std::ranges::equal(matrix.values(), std::vector<FromText>(entries.begin(), entries.end())))
        << name;
  }
}

TEST(MatrixTypes, EveryTypeReadsBackToTheSameValues) {
  expect_round_trips<float, double>({0.1F, -3e-30F, 7, 1e38F});
  expect_round_trips<std::complex<float>, Complex>({{0.1F, -0.3F}, 2, {0, 1e-30F}, {-1e20F, 1}});
  expect_round_trips<Complex, Complex>({0.1 - 0.3i, 2, 1e-300i, -1e200 + 1i});
}

}  // namespace
}  // namespace headroom

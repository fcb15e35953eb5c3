#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

#include "headroom/io.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using Values = std::vector<double>;

std::string npy(const std::string& type, const std::string& shape, const std::string& data,
                const std::string& fortran_order = "False", char version = 1) {
  const std::string header =
      "{'descr': " + type + ", 'fortran_order': " + fortran_order + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + std::string{version, 0, static_cast<char>(header.size())} +
         std::string(version == 1 ? 1 : 3, 0) + header + data;
}

template <class T>
std::string bytes_of(const std::vector<T>& elements) {
  std::string bytes(elements.size() * sizeof(T), 0);
  std::memcpy(bytes.data(), elements.data(), bytes.size());
  return bytes;
}

Matrix read_array(const std::string& bytes) { return read_matrix(test::Scratch().file("a.npy", bytes)); }

Values entries_of(const Matrix& matrix) { return {matrix.values().begin(), matrix.values().end()}; }

template <class T>
void expect_both_byte_orders(const std::string& code, T element, double expected) {
  std::string bytes = bytes_of<T>({element});
  EXPECT_EQ(read_array(npy("'<" + code + "'", "(1,)", bytes))(0, 0), expected) << code;
  std::ranges::reverse(bytes);
  EXPECT_EQ(read_array(npy("'>" + code + "'", "(1,)", bytes))(0, 0), expected) << code;
}

TEST(Npy, ReadsEveryRealType) {
  expect_both_byte_orders("f8", 0.1, 0.1);
  expect_both_byte_orders("f4", -1.5F, -1.5);
  expect_both_byte_orders<std::uint16_t>("f2", 0xFBFF, -65504);
  expect_both_byte_orders<std::uint16_t>("f2", 0x0001, 0x1p-24);
  expect_both_byte_orders<std::int64_t>("i8", -5'000'000'000, -5e9);
  expect_both_byte_orders<std::int32_t>("i4", -70'000, -7e4);
  expect_both_byte_orders<std::int16_t>("i2", -300, -300);
  expect_both_byte_orders<std::int8_t>("i1", -3, -3);
  expect_both_byte_orders<std::uint64_t>("u8", 1ULL << 63U, 0x1p63);
  expect_both_byte_orders<std::uint32_t>("u4", 4'000'000'000, 4e9);
  expect_both_byte_orders<std::uint16_t>("u2", 60'000, 6e4);
  expect_both_byte_orders<std::uint8_t>("u1", 200, 200);
  expect_both_byte_orders<std::uint8_t>("b1", 1, 1);
}

TEST(Npy, ReadsBothOrders) {
  Values counting(std::size_t{131} * 3);
  std::iota(counting.begin(), counting.end(), 0);
  EXPECT_EQ(entries_of(read_array(npy("'<f8'", "(131, 3)", bytes_of(counting), "True"))), counting);
  const Matrix by_rows = read_array(npy("'<f8'", "(131, 3)", bytes_of(counting)));
  for (std::int64_t i = 0; i < std::ssize(counting); ++i) EXPECT_EQ(by_rows(i / 3, i % 3), counting[i]);
}

TEST(Npy, ReadsAVectorAsAColumnInEveryVersion) {
  for (const char version : {'\1', '\2', '\3'}) {
    const Matrix vector = read_array(npy("'|u1'", "(3,)", "\1\2\3", "False", version));
    EXPECT_EQ(vector.columns(), 1);
    EXPECT_EQ(entries_of(vector), (Values{1, 2, 3}));
  }
}

TEST(Npy, RefusesWhatIsNotARealMatrix) {
  EXPECT_ERROR(read_array(npy("'|O'", "(1,)", "")), InputError, "the element type '|O'");
  EXPECT_ERROR(read_array(npy("[('a', '<f8')]", "(1,)", "")), InputError, "holds records");
  EXPECT_ERROR(read_array(npy("'|u1'", "(1, 1, 1)", "1")), InputError, "has 3 dimensions");
  EXPECT_ERROR(read_array(npy("'|u1'", "()", "1")), InputError, "has 0 dimensions");
  EXPECT_ERROR(read_array(npy("'|u1'", "(0, 3)", "")), InputError, "shape '(0, 3)'");
  EXPECT_ERROR(read_array(npy("'|u1'", "(1,)", "1", "1")), InputError, "expected True or False");
  EXPECT_ERROR(read_array(npy("'|u1'", "(1,)", "1", "False", 4)), InputError, "version 4");
  EXPECT_ERROR(read_array(npy("'|u1'", "(1,)", "123")), InputError, "2 bytes follow");
}

TEST(Npy, NamesThePlaceOfANaN) {
  const std::string data = bytes_of<double>({1, 2, std::numeric_limits<double>::quiet_NaN(), 4});
  EXPECT_ERROR(read_array(npy("'<f8'", "(2, 2)", data)), InputError, "row 2, column 1 (from 1) is NaN");
  EXPECT_ERROR(read_array(npy("'<f2'", "(1,)", bytes_of<std::uint16_t>({0x7C00}))), InputError,
               "is infinite");
}

TEST(Npy, RefusesEveryTruncation) {
  const std::string whole = npy("'<f4'", "(2, 2)", bytes_of<float>({1, 2, 3, 4}));
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_ERROR(read_array(whole.substr(0, size)), InputError, "truncated") << size;
  }
  EXPECT_ERROR(read_array(npy("'<f8'", "(2147483647, 2147483647)", "12345678")), InputError, "it holds 1");
}

}  // namespace
}  // namespace headroom

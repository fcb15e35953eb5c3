#include "io/matrix/matrix_file.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "headroom/io.hpp"
#include "support/errors.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

/// Any finite bit pattern, subnormals included.
Matrix arbitrary_matrix() {
  const std::int64_t rows = *rc::gen::inRange(1, 8);
  Matrix matrix(rows, *rc::gen::inRange(1, 5));
  for (double& value : matrix.values()) {
    value = std::bit_cast<double>(*rc::gen::arbitrary<std::uint64_t>());
    if (!std::isfinite(value)) value = -0.0;
  }
  return matrix;
}

TEST(MatrixFile, ReadsBackEveryBit) {
  const test::Scratch scratch;
  test::expect_property([&] {
    const Matrix matrix = arbitrary_matrix();
    for (const char* name : {"x.mtx", "x.NPY", "x.csv"}) {
      write_matrix(scratch.path(name), matrix);
      const Matrix copy = read_matrix(scratch.path(name));
      const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };
      RC_ASSERT(copy.rows() == matrix.rows());
      RC_ASSERT(std::ranges::equal(copy.values(), matrix.values(), {}, bits, bits));
    }
  });
}

TEST(MatrixFile, WritesEachFormatFromAStridedView) {
  const test::Scratch scratch;
  const std::vector<double> values{1, 0.1 + 0.2, -3, 1e300};
  for (const char* name : {"x.csv", "x.mtx", "x.npy"}) {
    write_matrix(scratch.path(name), row_major(values.data(), 2, 2));
  }
  EXPECT_EQ(test::contents_of(scratch.path("x.csv")), "1,0.30000000000000004\n-3,1e+300\n");
  EXPECT_EQ(test::contents_of(scratch.path("x.mtx")),
            "%%MatrixMarket matrix array real general\n2 2\n1\n-3\n0.30000000000000004\n1e+300\n");
  EXPECT_EQ(read_matrix(scratch.path("x.npy"))(1, 0), -3);
}

TEST(MatrixFile, WritesOneColumnAsAnAlignedNumPyVector) {
  const test::Scratch scratch;
  write_matrix(scratch.path("x.npy"), Matrix(3, 1));
  const std::string bytes = test::contents_of(scratch.path("x.npy"));
  EXPECT_THAT(bytes, testing::HasSubstr("'shape': (3,)"));
  EXPECT_EQ(bytes.size(), 128 + 3 * sizeof(double));
}

TEST(MatrixFile, RefusesABadOutputAndKeepsTheEarlierFile) {
  const test::Scratch scratch;
  const auto earlier = scratch.file("x.txt", "earlier");
  EXPECT_ERROR(write_matrix(earlier, Matrix(1, 1)), InputError, "must end in .mtx, .npy or .csv");
  EXPECT_ERROR(io::require_matrix_output(earlier), InputError, "must end in");
  EXPECT_ERROR(io::require_matrix_output(scratch.path("no/x.mtx")), InputError, "No such file");
  EXPECT_ERROR(write_matrix(scratch.path("x.mtx"), Matrix()), InputError, "is empty");
  EXPECT_EQ(test::contents_of(earlier), "earlier");
}

TEST(MatrixFile, NeedsABannerUnderAnyCompressedNameOfMatrixMarket) {
  for (const char* name : {"a.mtx", "a.mtx.gz", "A.MTX.ZST", "a.mtx.xz", "a.mtx.bz2"})
    EXPECT_ERROR(read_matrix(test::Scratch().file(name, "1 1 5\n")), InputError, "not a Matrix Market file");
}

TEST(MatrixFile, SaysHowToConvertMatlabsFiles) {
  for (const std::string start : {"MATLAB 5.0 MAT-file, Platform", "MATLAB 7.3 MAT-file, Platform"})
    EXPECT_ERROR(read_matrix(test::Scratch().file("a", start + '\0')), InputError, "'-ascii', '-double'");
}

TEST(MatrixFile, NamesTheStoredDiagonalOfASkewArray) {
  const auto read = [](const std::string& values) {
    return read_matrix(
        test::Scratch().file("a", "%%MatrixMarket matrix array real skew-symmetric\n3 3\n" + values));
  };
  EXPECT_ERROR(read("0\n1\n2\n0\n3\n0\n"), InputError, "stores the diagonal");
  EXPECT_ERROR(read("1\n2\n3\n4\n"), InputError, "line 6: found '4' after the 3 entries");
}

TEST(MatrixFile, NamesAFileThatItCannotRead) {
  const test::Scratch scratch;
  EXPECT_ERROR(read_matrix(scratch.path("a.mtx")), InputError, "a.mtx: No such file");
  EXPECT_ERROR(read_matrix(scratch.file("a.mtx", "")), InputError, "a.mtx: the file is empty");
  EXPECT_ERROR(read_matrix(scratch.path("")), InputError, "Is a directory");
  EXPECT_ERROR(read_matrix(scratch.file("a.npz", "PK\x03\x04")), InputError, "zip archive");
  EXPECT_ERROR(read_matrix(scratch.file("a.bin", std::string(9, 0))), InputError, "binary data");
}

}  // namespace
}  // namespace headroom

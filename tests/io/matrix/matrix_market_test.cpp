#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "headroom/io.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using Values = std::vector<double>;

Matrix read(const std::string& text) { return read_matrix(test::Scratch().file("a.mtx", text)); }

Matrix read_as(const std::string& kind, const std::string& body) {
  return read("%%MatrixMarket matrix " + kind + "\n" + body);
}

Values values(const Matrix& matrix) { return {matrix.values().begin(), matrix.values().end()}; }

TEST(MatrixMarket, ReadsCoordinatesAndAddsRepeatedEntries) {
  const Matrix matrix = read_as("coordinate real general", "2 3 4\n1 1 1.5\n2 3 -2e3\n1 2 .25\n1 1 1\n");
  EXPECT_EQ(matrix.rows(), 2);
  EXPECT_EQ(values(matrix), (Values{2.5, 0, 0.25, 0, 0, -2000}));
}

TEST(MatrixMarket, MirrorsEitherTriangle) {
  EXPECT_EQ(values(read_as("coordinate real symmetric", "2 2 2\n1 1 4\n2 1 3\n")), (Values{4, 3, 3, 0}));
  EXPECT_EQ(values(read_as("coordinate real hermitian", "2 2 2\n1 1 4\n1 2 3\n")), (Values{4, 3, 3, 0}));
  EXPECT_EQ(values(read_as("coordinate integer skew-symmetric", "2 2 1\n2 1 3\n")), (Values{0, 3, -3, 0}));
  EXPECT_EQ(values(read_as("coordinate pattern symmetric", "2 2 2\n2 1\n2 2\n")), (Values{0, 1, 1, 1}));
}

TEST(MatrixMarket, ReadsArraysByColumn) {
  EXPECT_EQ(read_as("array real general", "2 2\n1\n2\n3\n4\n")(0, 1), 3);
  EXPECT_EQ(values(read_as("array real symmetric", "2 2\n1\n2\n3\n")), (Values{1, 2, 2, 3}));
  EXPECT_EQ(values(read_as("array real skew-symmetric", "3 3\n1\n2\n3\n")),
            (Values{0, 1, 2, -1, 0, 3, -2, -3, 0}));
}

TEST(MatrixMarket, ReadsUntidyText) {
  const Matrix matrix = read(
      "\xEF\xBB\xBF\r\n%%matrixmarket MATRIX Coordinate Real General\r\n% note\r\n\r\n  2  1  2 \r\n"
      "\t1\t1\t+1.5D+02\r\n  \r\n% another\r\n 2 1 1d-1");
  EXPECT_EQ(values(matrix), (Values{150, 0.1}));
}

TEST(MatrixMarket, RefusesABadBanner) {
  EXPECT_ERROR(read("1 1\n5\n"), InputError, "a.mtx, line 1: not a Matrix Market");
  EXPECT_ERROR(read(" \n\n"), InputError, "a.mtx: the file is empty");
  EXPECT_ERROR(read_as("array real", "1 1\n1\n"), InputError, "line 1: expected a banner");
  EXPECT_ERROR(read_as("array real upper", "1 1\n1\n"), InputError, "'upper' in place of general or");
  EXPECT_ERROR(read_as("array pattern general", "1 1\n"), InputError, "needs the coordinate layout");
}

TEST(MatrixMarket, RefusesABadSize) {
  EXPECT_ERROR(read_as("array real general", "% only\n"), InputError, "ends before the size line");
  EXPECT_ERROR(read_as("array real general", "0 0\n"), InputError, "line 2: the row count '0'");
  EXPECT_ERROR(read_as("coordinate real general", "2 2\n"), InputError, "expected 'rows columns entries'");
  EXPECT_ERROR(read_as("coordinate real general", "2 2 -1\n"), InputError, "the entry count '-1'");
  EXPECT_ERROR(read_as("array real symmetric", "2 1\n1\n1\n"), InputError, "must be square");
}

TEST(MatrixMarket, NamesTheLineOfABadEntry) {
  const auto read_entry = [](const std::string& entry) {
    return read_as("coordinate real general", "2 2 2\n1 1 1e308\n" + entry + "\n");
  };
  EXPECT_ERROR(read_entry("2 2 nan"), InputError, "a.mtx, line 4: the value 'nan' is NaN");
  EXPECT_ERROR(read_entry("2 2 -Inf"), InputError, "line 4: the value '-Inf' is infinite");
  EXPECT_ERROR(read_entry("2 2 1e999"), InputError, "outside the range of FP64");
  EXPECT_ERROR(read_entry("2 2 1,5"), InputError, "'1,5' is not a number");
  EXPECT_ERROR(read_entry("2 2 \x1b[0m"), InputError, "'?[0m' is not a number");
  EXPECT_ERROR(read_entry("3 2 1"), InputError, "line 4: the row '3' is not a whole number from 1 to 2");
  EXPECT_ERROR(read_entry("2 0 1"), InputError, "line 4: the column '0'");
  EXPECT_ERROR(read_entry("2 2"), InputError, "line 4: expected 'row column value'");
  EXPECT_ERROR(read_entry("2 2 1 0"), InputError, "line 4: expected 'row column value'");
  EXPECT_ERROR(read_entry("1 1 1e308"), InputError, "line 4: repeated entries add up");
  EXPECT_ERROR(read_entry("2 2 1\n2 1 1"), InputError, "line 5: found '2 1 1' after the 2 entries");
  EXPECT_ERROR(read_entry("% none"), InputError, "truncated: it ends after 1 of 2 entries");
}

TEST(MatrixMarket, RefusesEntriesThatContradictTheSymmetry) {
  EXPECT_ERROR(read_as("coordinate real symmetric", "2 2 2\n2 1 3\n1 2 3\n"), InputError, "entries in both");
  EXPECT_ERROR(read_as("coordinate real skew-symmetric", "2 2 1\n1 1 3\n"), InputError, "only zeros");
}

TEST(MatrixMarket, WeighsTheHeaderAgainstTheFileBeforeTheMemory) {
  EXPECT_ERROR(read_as("array real general", "2000000000 2000000000\n1\n"), InputError, "truncated");
  EXPECT_ERROR(read_as("coordinate real general", "9000000 9000000 7\n1 1 1\n"), InputError, "truncated");
  EXPECT_ERROR(read_as("coordinate real general", "9000000 9000000 1\n1 1 1\n"), MachineError, "needs 648");
}

struct PublicMatrix {
  const char* name;
  std::int64_t order;
  double sum_of_magnitudes;  // From SciPy's mmread.
};

TEST(MatrixMarket, ReadsThePublicMatricesAsSciPyDoes) {
  HEADROOM_NEEDS_DATA();
  const std::vector<PublicMatrix> matrices{
      {"494_bus.mtx", 494, 445300.67914300004},
      {"bcsstk13.mtx", 2003, 242559567119848.94},
      {"cryg2500.mtx", 2500, 1448868.0837892795},
      {"fidap007.mtx", 1633, 868654758002.6147},
      {"jagmesh7.mtx", 1138, 7450.0},
      {"olm1000.mtx", 1000, 50810723.39311999},
      {"random_real_general_array_100.mtx", 100, 376584.88271612953},
      {"temp.mtx", 180, 1.385296422492643e+39},
      {"west0479.mtx", 479, 1902029.139758184},
      {"zenios.mtx", 2873, 250.7451176368464},
  };
  for (const auto& [name, order, expected] : matrices) {
    const Matrix matrix = read_matrix(test::data_folder() / "matrices" / name);
    const double sum = std::accumulate(matrix.values().begin(), matrix.values().end(), 0.0,
                                       [](double total, double value) { return total + std::abs(value); });
    EXPECT_EQ(std::pair(matrix.rows(), matrix.columns()), std::pair(order, order)) << name;
    EXPECT_LE(std::abs(sum - expected), 1e-11 * expected) << name;
  }
}

}  // namespace
}  // namespace headroom

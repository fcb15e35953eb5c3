#include <gtest/gtest.h>

#include "headroom/io.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

Matrix read_csv(const std::string& text) { return read_matrix(test::Scratch().file("a.txt", text)); }

TEST(MatrixCsv, ReadsRowsAsProgramsAndPeopleWriteThem) {
  for (const char* text : {
           "1.5,2\n-3,4000\n",
           "\xEF\xBB\xBF 1.5 , 2,\r\n\r\n,,\r\n-3,\t4e3,\r\n",
           "# by numpy\n   1.5D0   +2\n% note\n-3 \t4d+03",
           "1,5;2\n-3;4.000\n",
           "1,5\t2\n-3\t4000\n",
           "\"1.5\",\"2\"\n\"-3\",\"4,000\"\n",
           "\"1.5\"\t\"2\"\n\"-3\"\t\"4000\"\n",
           "Stiffness in 2024\nx,y\n1.5,2\n-3,4000\n",
           ",0,1\n0,1.5,2\n1,-3,4000\n",
           "\t0\t1\n0\t1.5\t2\n1\t-3\t4000\n",
           "\"\",\"V1\",\"V2\"\n\"a\",1.5,2\n\"b\",-3,4000\n",
       }) {
    const Matrix matrix = read_csv(text);
    EXPECT_EQ(matrix.rows(), 2) << text;
    EXPECT_EQ(std::vector(matrix.values().begin(), matrix.values().end()),
              (std::vector<double>{1.5, -3, 2, 4000}))
        << text;
  }
  EXPECT_EQ(read_csv("1\n2\n3\n").rows(), 3);
}

TEST(MatrixCsv, AsksAboutAFirstRowThatMayBePandasHeader) {
  const std::string rows = "1.0,0.5\n1.0,2.5\n1.0,3.5\n";
  EXPECT_ERROR(read_csv("0,1\n" + rows), InputError, "line 1: this may be pandas' header");
  for (const std::string& text : {"0.0,1\n" + rows, "a,b\n0,1\n" + rows, std::string("0,1\n1,1\n2,1\n3,1\n")})
    EXPECT_NO_THROW(read_csv(text));
}

TEST(MatrixCsv, NamesTheLineAndTheCause) {
  EXPECT_ERROR(read_csv("1,2\n\n3\n4,5\n"), InputError,
               "a.txt, line 3: expected 2 values, as in the first row, found 1");
  EXPECT_ERROR(read_csv(",1,2\n3,4,5\n"), InputError, "line 1: column 1 is empty");
  EXPECT_ERROR(read_csv("1\t\t2\n3\t\t4\n"), InputError, "line 1: column 2 is empty");
  EXPECT_ERROR(read_csv("x,1\n2,3\n"), InputError, "line 1: the value 'x' in column 1 is not a number");
  EXPECT_ERROR(read_csv("1,2\n#DIV/0!,3\n"), InputError, "line 2: the value '#DIV/0!'");
  EXPECT_ERROR(read_csv("nan inf\n2 3\n"), InputError, "line 1: the value 'nan' in column 1 is NaN");
  EXPECT_ERROR(read_csv("1,5 200,5\n"), InputError, "the value '5 200' in column 2 is not a number");
  EXPECT_ERROR(read_csv("1;2\n1,234;5\n"), InputError, "line 2: the number '1,234' is ambiguous");
  EXPECT_ERROR(read_csv("1,5;2.5\n"), InputError, "another decimal mark");
  EXPECT_ERROR(read_csv("Dear reader\n"), InputError, "found no matrix");
}

}  // namespace
}  // namespace headroom

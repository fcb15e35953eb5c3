#include <fmt/format.h>
#include <sys/resource.h>
#include <zlib.h>

#include <nlohmann/json.hpp>

#include "io/bytes/archives.hpp"
#include "io/matrix/matrix_file.hpp"
#include "linear/any_solve.hpp"
#include "linear/check/reference.hpp"
#include "linear/generate.hpp"
#include "linear/spectra.hpp"
#include "linear/systems.hpp"
#include "ranks.hpp"
#include "support/machine.hpp"

namespace headroom::test {
namespace {

using Complex = std::complex<double>;
using linear::general_matrix;
using linear::Spectrum;
using linear::uniform_matrix;
using nlohmann::json;
using testing::HasSubstr;

BasicMatrix<Complex> complex_matrix(int rows, int columns) {
  auto matrix = converted<Complex>(uniform_matrix(rows, columns, 7));
  const Matrix imaginary = uniform_matrix(rows, columns, 8);
  for (int i = 0; i < rows * columns; ++i) matrix.data()[i].imag(imaginary.data()[i]);
  return matrix;
}

double relative_distance(const AnyView& x, const AnyView& reference) {
  double distance = 0;
  double size = 0;
  for (int k = 0; k < x.columns; ++k) {
    for (int i = 0; i < x.rows; ++i) {
      distance = std::max(distance, std::abs(x.at(i, k) - reference.at(i, k)));
      size = std::max(size, std::abs(reference.at(i, k)));
    }
  }
  return distance / size;
}

class MpiSolve : public Ranks {
 protected:
  /// Judges the answer by the library alone: by its check, and against its solution at full accuracy.
  json expect_solved(int ranks, const std::string& a_file, const AnyView& b, const std::string& flags) {
    SCOPED_TRACE(fmt::format("{} on {} ranks, {}", a_file, ranks, flags));
    io::write_any_matrix(scratch.path("b.npy"), b);
    const Job job = run(ranks, fmt::format("solve \"{}\" b.npy -o x.npy --json {}", a_file, flags));
    EXPECT_EQ(job.exit_codes, std::vector(ranks, 0)) << job.err;
    json result = json::parse(job.out);
    const AnyMatrix matrix = read_any_matrix(scratch.path(a_file));
    const AnyMatrix solution = read_any_matrix(scratch.path("x.npy"));
    const AnyView a = view_of(matrix);
    const AnyView x = view_of(solution);
    const auto check = linear::check_solution(a, b, x);
    EXPECT_TRUE(check.passed);
    EXPECT_NEAR(result["check"]["scaled_residual"], check.scaled_residual, check.tolerance / 100);

    AnyMatrix exact = read_any_matrix(scratch.path("b.npy"));
    const SolveInfo info = linear::solve_any(
        a, b, std::visit([](auto& typed) { return AnyOutput(typed.view()); }, exact),
        {.device = Device::cpu(), .threads = 1, .accuracy = Accuracy::kFull, .estimate_error = true});
    EXPECT_LE(relative_distance(x, view_of(exact)), result["forward_error_bound"].get<double>());
    EXPECT_NEAR(result["condition_estimate"].get<double>() / *info.condition_estimate, 1, 0.1);
    EXPECT_EQ(result["ranks"], ranks);
    EXPECT_EQ(result["storage"], "dense");
    return result;
  }

  json expect_solved(int ranks, const AnyView& a, const AnyView& b, const std::string& flags) {
    io::write_any_matrix(scratch.path("a.npy"), a);
    return expect_solved(ranks, "a.npy", b, flags);
  }
};

class MpiSolveOn : public MpiSolve, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(, MpiSolveOn, testing::Values(1, 2, 4),
                         [](const auto& ranks) { return fmt::format("{}Ranks", ranks.param); });

TEST_P(MpiSolveOn, AnOrderThatTheBlockDoesNotDivide) {
  const json result =
      expect_solved(GetParam(), uniform_matrix(75, 75, 1), uniform_matrix(75, 1, 2), "--block 16");
  EXPECT_EQ(result["factor"], "fp32");
}

TEST_P(MpiSolveOn, AMatrixSmallerThanOneBlock) {
  EXPECT_EQ(expect_solved(GetParam(), uniform_matrix(5, 5, 1), uniform_matrix(5, 2, 2), "")["factor"],
            "fp32");
}

TEST_P(MpiSolveOn, ComplexByGmresWithMoreColumnsThanABlock) {
  const json result =
      expect_solved(GetParam(), complex_matrix(23, 23), complex_matrix(23, 6), "--block 4 --refine gmres");
  EXPECT_EQ(result["factor"], "fp32");
  EXPECT_EQ(result["refine"], "gmres");
}

TEST_P(MpiSolveOn, AHardMatrixClimbsToFp64AndFullAccuracy) {
  const json result = expect_solved(GetParam(), general_matrix(50, Spectrum::kGeometric, 1e12, 1),
                                    uniform_matrix(50, 1, 2), "--block 16 --accuracy full");
  EXPECT_EQ(result["attempts"].front()["factor"], "fp32");
  EXPECT_EQ(result["factor"], "fp64");
  EXPECT_LT(result["forward_error_bound"], 1e-15);
}

TEST_P(MpiSolveOn, ADecayingSolutionKeepsItsSmallEntries) {
  constexpr int kN = 60;
  Matrix a(kN, kN);
  Matrix b(kN, 1);
  b(0, 0) = 1;
  for (int i = 0; i < kN * kN; ++i) a.data()[i] = i % kN == i / kN ? 1 : (i % kN == i / kN + 1 ? -0.01 : 0);
  EXPECT_EQ(expect_solved(GetParam(), a, b, "--block 16")["factor"], "fp64");
  EXPECT_NEAR(read_matrix(scratch.path("x.npy"))(kN - 1, 0) / 1e-118, 1, 1e-13);
}

TEST_P(MpiSolveOn, APositiveDefiniteMatrixByCholesky) {
  const json result =
      expect_solved(GetParam(), linear::positive_definite_matrix(41, Spectrum::kGeometric, 1e3, 1),
                    uniform_matrix(41, 1, 2), "--block 8");
  EXPECT_EQ(result["attempts"].back()["decomposition"], "cholesky");
}

TEST_F(MpiSolve, ScalesBeyondFp32sRange) {
  Matrix a = uniform_matrix(21, 21, 1);
  for (int j = 0; j < 21; ++j) {
    for (int i = 0; i < 21; ++i) a(i, j) *= std::pow(1e15, i - 10) * std::pow(10, j % 7);
  }
  EXPECT_EQ(expect_solved(4, a, test::row_sums(a), "--block 4")["factor"], "fp32");
}

TEST_F(MpiSolve, OtherTypesAndGrids) {
  const Matrix a = uniform_matrix(19, 19, 1);
  EXPECT_EQ(
      expect_solved(3, converted<float>(a), converted<float>(uniform_matrix(19, 1, 2)), "--block 4")["type"],
      "float32");
  EXPECT_EQ(expect_solved(2, a, complex_matrix(19, 1), "--block 4")["type"], "complex128");
}

// Symmetric with a positive diagonal, but indefinite.
TEST_F(MpiSolve, MirrorsRepeatedEntriesAcrossRanksAndLeavesCholeskyForLu) {
  std::ignore = scratch.file(
      "a.mtx",
      "%%MatrixMarket matrix coordinate real symmetric\n3 3 6\n1 1 1\n2 1 1\n2 2 1\n2 1 2\n3 3 4\n3 2 1\n");
  const json result = expect_solved(4, "a.mtx", uniform_matrix(3, 1, 2), "--block 1");
  EXPECT_EQ(result["attempts"].back()["reason"], "Cholesky failed");
}

TEST_F(MpiSolve, ReadsTextOfManyPiecesHoweverItWasSaved) {
  write_matrix(scratch.path("plain.mtx"), uniform_matrix(250, 250, 1));
  std::string windows = "\uFEFF";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : contents_of(scratch.path("plain.mtx"))) {
    windows += letter == '\n' ? "\r\n" : std::string(1, letter);
    utf16 += {letter, '\0'};
  }
  expect_solved(2, scratch.file("windows.mtx.gz", windows), uniform_matrix(250, 1, 2), "");
  expect_solved(2, scratch.file("utf16.mtx", utf16), uniform_matrix(250, 1, 2), "");
}

TEST_F(MpiSolve, ReadsEveryCompression) {
  write_matrix(scratch.path("plain.mtx"), uniform_matrix(40, 40, 1));
  for (const char* format : kCompressions) {
    const std::string bytes = compressed(format, contents_of(scratch.path("plain.mtx")));
    expect_solved(2, scratch.file(format, bytes), uniform_matrix(40, 1, 2), "");
  }
}

TEST_F(MpiSolve, ReadsNumPysRowOrder) {
  write_matrix(scratch.path("a.npy"), uniform_matrix(400, 400, 1));
  std::string bytes = contents_of(scratch.path("a.npy"));
  bytes.replace(bytes.find("True, "), 6, "False,");
  expect_solved(2, scratch.file("rows.npy", bytes), uniform_matrix(400, 1, 2), "");
}

TEST_F(MpiSolve, PrintsOnceAndTakesRowSumsWithoutB) {
  write_matrix(scratch.path("a.npy"), complex_matrix(9, 9));
  const Job job = run(2, "solve a.npy --block 2 -o x.npy --report page.html");
  EXPECT_THAT(job.out, HasSubstr("2 on a 1 x 2 grid, blocks of 2"));
  EXPECT_EQ(job.out.find("passed"), job.out.rfind("passed"));
  const double one = 1;
  EXPECT_LT(
      relative_distance(view_of(read_any_matrix(scratch.path("x.npy"))), linear::View{&one, 9, 1, 0, 0}),
      1e-12);
  EXPECT_THAT(contents_of(scratch.path("page.html")), HasSubstr("<svg"));
}

TEST_F(MpiSolve, NoRankHoldsTheMatrixOrItsFile) {
  constexpr int kOrder = 4096;
  const std::string header = "{'descr': '<f8', 'fortran_order': True, 'shape': (4096, 4096)}\n";
  const std::string start =
      std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, static_cast<char>(header.size()), 0} + header;
  gzFile file = gzopen(scratch.path("identity.npy.gz").c_str(), "wb1");
  gzfwrite(start.data(), 1, start.size(), file);
  for (int j = 0; j < kOrder; ++j) {
    std::vector<double> column(kOrder);
    column[j] = 1;
    gzfwrite(column.data(), sizeof(double), kOrder, file);
  }
  gzclose(file);
  EXPECT_EQ(run(4, "solve identity.npy.gz").exit_codes, std::vector(4, 0));
  rusage largest{};
  getrusage(RUSAGE_CHILDREN, &largest);
  const double share = 1024.0 * static_cast<double>(largest.ru_maxrss) / (8.0 * kOrder * kOrder);
  EXPECT_THAT(share, testing::AllOf(testing::Gt(0.25), testing::Lt(1)));
}

TEST_F(MpiSolve, PublicMatrices) {
  HEADROOM_NEEDS_DATA();
  expect_solved(2, data_folder() / "matrices/west0479.mtx", uniform_matrix(479, 1, 2), "");
  expect_solved(2, data_folder() / "matrices/young1c.mtx", complex_matrix(841, 1), "");
}

}  // namespace
}  // namespace headroom::test

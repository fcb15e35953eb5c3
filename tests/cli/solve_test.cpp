#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "headroom/io.hpp"
#include "io/matrix/matrix_file.hpp"
#include "support/command.hpp"
#include "support/machine.hpp"
#include "support/scratch.hpp"

namespace headroom::test {
namespace {

using testing::HasSubstr;

std::string array_file(const std::string& shape_and_entries) {
  return "%%MatrixMarket matrix array real general\n" + shape_and_entries;
}

class SolveCommand : public OnEveryDevice {
 protected:
  static Outcome solve(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"solve", "--device", to_string(device())});
    return run_headroom(arguments);
  }

  Scratch scratch;
  std::string a = scratch.file("a.mtx", array_file("2 2\n2\n1\n1\n3\n"));
};
HEADROOM_ON_EVERY_DEVICE(SolveCommand);

TEST_P(SolveCommand, AnswersForASingularMatrixOnRequestAndSaysSo) {
  const std::string singular = scratch.file("s.mtx", array_file("2 2\n1\n1\n1\n1.0000000000000002\n"));
  EXPECT_EQ(solve({singular}).exit_code, 1);
  EXPECT_THAT(solve({singular, "--singular", "allow"}).out, HasSubstr("the matrix is singular"));
  const auto json = nlohmann::json::parse(solve({singular, "--singular", "allow", "--json"}).out);
  EXPECT_EQ(json["singular"], true);
  EXPECT_EQ(json["check"]["passed"], true);
  EXPECT_TRUE(json["forward_error_bound"].is_null());
}

TEST_P(SolveCommand, WritesTheSolutionAndReportsWhatHappened) {
  const Outcome outcome = solve(
      {a, scratch.file("b.mtx.gz", array_file("2 2\n3\n4\n4\n7\n")), "-o", scratch.path("x.npy"), "--json"});
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  const Matrix x = read_matrix(scratch.path("x.npy"));
  EXPECT_NEAR(x(0, 1), 1, 1e-14);
  EXPECT_NEAR(x(1, 1), 2, 1e-14);
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(json["format_version"], 1);
  EXPECT_EQ(json["device"], device().is_gpu() ? "gpu" : "cpu");
  EXPECT_EQ(json["check"]["passed"], true);
  EXPECT_EQ(json["n"], 2);
  EXPECT_EQ(json["attempts"].back()["factor"], json["factor"]);
  for (const char* field :
       {"seconds", "iterations", "backward_error", "condition_estimate", "forward_error_bound"}) {
    EXPECT_TRUE(json[field].is_number()) << field;
  }
}

TEST_P(SolveCommand, GivesTheAnswerTheTypeThatNumPyWould) {
  const auto saved = [&]<class T>(const char* name, std::vector<T> entries) {
    write_matrix(scratch.path(name), column_major<const T>(entries.data(), 2, std::ssize(entries) / 2));
    return scratch.path(name).string();
  };
  using Complex = std::complex<double>;
  const auto single = saved("single.npy", std::vector<float>{2, 1, 1, 3});
  const auto complex = saved("complex.mtx", std::vector<Complex>{{0, 2}, {0, 1}, {0, 1}, {0, 3}});
  const auto real_b = saved("b.csv", std::vector<double>{3, 4});
  const auto complex_b = saved("b.npy", std::vector<std::complex<float>>{{3, 6}, {4, 8}});
  const std::vector<std::tuple<std::vector<std::string>, std::string, Complex>> cases{
      {{single}, "float32", 1},
      {{single, real_b}, "float64", 1},
      {{single, complex_b}, "complex64", {1, 2}},
      {{a, complex_b}, "complex128", {1, 2}},
      {{complex}, "complex128", 1},
      {{complex, real_b}, "complex128", {0, -1}}};
  for (auto [arguments, type, expected] : cases) {
    arguments.insert(arguments.end(), {"-o", scratch.path("x.npy"), "--json", "--accuracy", "full"});
    const Outcome outcome = solve(arguments);
    ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
    EXPECT_EQ(nlohmann::json::parse(outcome.out)["type"], type);
    const AnyMatrix x = read_any_matrix(scratch.path("x.npy"));
    EXPECT_EQ(view_of(x).type.name(), type);
    EXPECT_LE(std::abs(view_of(x).at(1, 0) - expected), view_of(x).type.is_single ? 3e-7 : 1e-15) << type;
  }
}

TEST_P(SolveCommand, ASingularMatrixExitsWith1AndKeepsTheEarlierOutput) {
  const auto output = scratch.file("x.csv", "earlier");
  const Outcome outcome =
      solve({scratch.file("s.mtx", array_file("3 3\n1\n2\n3\n4\n5\n6\n7\n8\n9\n")), "-o", output});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("singular"));
  EXPECT_EQ(contents_of(output), "earlier");
}

TEST_P(SolveCommand, BadInputExitsWith2AndNamesTheCause) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{scratch.path("absent.mtx")}, "absent.mtx: No such file"},
      {{scratch.file("empty.mtx", "")}, "empty.mtx: the file is empty"},
      {{scratch.file("short.mtx", array_file("2 2\n1\n2\n3\n"))}, "short.mtx"},
      {{scratch.file("wide.mtx", array_file("1 2\n1\n2\n"))}, "wide.mtx: the matrix must be square"},
      {{scratch.file("nan.mtx", array_file("1 1\nnan\n"))}, "nan.mtx"},
      {{a, scratch.file("long.mtx", array_file("3 1\n1\n2\n3\n"))}, "long.mtx: the right-hand side is 3 x 1"},
      {{a, "--factor", "fp4"}, "unknown factor 'fp4'"},
      {{a, "-o", scratch.path("x.xlsx")}, "x.xlsx"},
      {{a, "--accuracy", "high"}, "standard, full"},
      {{a, "--fast"}, "--fast"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = solve(arguments);
    EXPECT_EQ(outcome.exit_code, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST(SolveCommandDevice, AMissingGpuExitsWith3) {
  const Scratch scratch;
  const Outcome outcome = run_headroom(
      {"solve", scratch.file("a.mtx", array_file("1 1\n2\n")), "--device", "gpu"}, {"CUDA_VISIBLE_DEVICES="});
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_THAT(outcome.err, HasSubstr("no GPU"));
}

TEST(SolveCommandDevice, ASmallJobNeverLoadsCuda) {
  const Scratch scratch;
  const Outcome outcome =
      run_headroom({"solve", scratch.file("a.mtx", array_file("1 1\n2\n"))}, {"LD_DEBUG=files"});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_THAT(outcome.err, HasSubstr("file=libheadroom.so"));
  EXPECT_THAT(outcome.err, testing::Not(testing::ContainsRegex("file=[^ ]*(cuda|cublas)[^/ ]* ")));
}

}  // namespace
}  // namespace headroom::test

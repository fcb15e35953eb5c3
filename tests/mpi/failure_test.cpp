#include <sys/stat.h>

#include <algorithm>
#include <cmath>

#include "headroom/io.hpp"
#include "linear/generate.hpp"
#include "ranks.hpp"

namespace headroom::test {
namespace {

using testing::HasSubstr;

const std::string kArray = "%%MatrixMarket matrix array real general\n";
const std::string kGood = kArray + "2 2\n2\n1\n1\n3\n";

class MpiFailure : public Ranks {
 protected:
  static void expect_stopped(const Job& job, int ranks, int exit_code, const std::string& message) {
    EXPECT_EQ(job.exit_codes, std::vector(ranks, exit_code)) << job.err;
    EXPECT_THAT(job.err, HasSubstr(message));
    EXPECT_EQ(std::ranges::count(job.err, '\n'), 1) << job.err;
    EXPECT_EQ(job.out, "");
  }

  void expect_refused(const std::string& name, const std::string& contents, const std::string& message) {
    save(name, contents);
    expect_stopped(run(2, "solve --block 1 " + name), 2, 2, message);
  }

  void save(const std::string& name, const std::string& contents) {
    std::filesystem::create_directories(scratch.path(name).parent_path());
    std::ignore = scratch.file(name, contents);
  }
};

TEST_F(MpiFailure, SparesAReadOnlyFileAndWritesToStandardOutput) {
  save("a.mtx", kArray + "2 2\n2\n0\n0\n4\n");
  save("x.csv", "earlier");
  chmod(scratch.path("x.csv").c_str(), 0444);
  expect_stopped(run(2, "solve a.mtx -o x.csv"), 2, 2, "cannot write x.csv: the file is read-only");
  const Job job = run(2, "solve a.mtx -o -");
  EXPECT_EQ(job.out, "1\n1\n");
  EXPECT_THAT(job.err, HasSubstr("passed"));
}

TEST_F(MpiFailure, ASingularMatrixEndsEveryRank) {
  Matrix a = linear::uniform_matrix(37, 37, 1);
  for (int j = 0; j < 37; ++j) a(30, j) = a(2, j) + a(11, j);
  write_matrix(scratch.path("a.npy"), a);
  for (const int ranks : {1, 2, 4})
    expect_stopped(run(ranks, "solve a.npy --block 8 -o x.npy"), ranks, 1,
                   "headroom-mpi: the matrix is singular");
  EXPECT_FALSE(std::filesystem::exists(scratch.path("x.npy")));
  save("ones.mtx", kArray + "2 2\n1\n1\n1\n1\n");
  expect_stopped(run(4, "solve ones.mtx"), 4, 1, "zero pivot");
}

// Its FP32 factors overflow, so pivots are sought among infinities and NaNs.
TEST_F(MpiFailure, WilkinsonsMatrixEndsEveryRank) {
  constexpr int kOrder = 200;
  Matrix a(kOrder, kOrder);
  for (int i = 0; i < kOrder; ++i) {
    for (int j = 0; j < i; ++j) a(i, j) = -1;
    a(i, i) = a(i, kOrder - 1) = 1;
  }
  write_matrix(scratch.path("a.npy"), a);
  write_matrix(scratch.path("b.npy"), linear::uniform_matrix(kOrder, 1, 1));
  expect_stopped(run(4, "solve a.npy b.npy --refine ir"), 4, 1, "no trustworthy answer");
}

TEST_F(MpiFailure, ABadTextFileEndsEveryRank) {
  expect_refused("wide.mtx", kArray + "1 2\n1\n2\n", "must be square");
  expect_refused("short.mtx.gz", kArray + "2 2\n1\n2\n", "truncated");
  expect_refused("a.csv", "1,2\n3,4\n", "only Matrix Market and .npy");
  std::string comments;
  for (int line = 0; line < 500'000; ++line) comments += "%\r\n";
  expect_refused("long.mtx", kArray + comments + "1 1\nx\n",
                 "headroom-mpi: long.mtx, line 500003: the value 'x'");
  expect_refused("sum.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 1e308\n1 2 1e308\n",
                 "rank 1: sum.mtx: the repeated entries in row 1, column 2");
}

TEST_F(MpiFailure, ABadNpyFileEndsEveryRank) {
  Matrix a = linear::uniform_matrix(400, 400, 1);
  write_matrix(scratch.path("a.npy"), a);
  const std::string bytes = contents_of(scratch.path("a.npy"));
  expect_refused("short.npy", bytes.substr(0, bytes.size() - 3), "truncated");
  expect_refused("long.npy", bytes + "0123456789", "10 bytes follow");
  expect_stopped(run(2, "solve long.npy -o long.npy"), 2, 2, "would replace the matrix");
  a(7, 390) = NAN;
  write_matrix(scratch.path("nan.npy"), a);
  expect_stopped(run(2, "solve nan.npy"), 2, 2, "row 8, column 391 (from 1) is NaN");
}

TEST_F(MpiFailure, WhatOnlyOneRankSeesEndsEveryRank) {
  for (const std::string folder : {"good", "damaged", "other", "other-b"}) {
    save(folder + "/a.mtx", kGood);
    save(folder + "/b.csv", "1\n2\n");
  }
  save("damaged/a.mtx", kArray + "2 2\n2\n1\n1\nthree\n");
  save("other/a.mtx", kArray + "2 2\n2\n1\n1\n4\n");
  save("other-b/b.csv", "1\n3\n");
  const auto beside = [&](const std::string& odd) {
    return run_in({"good", "good", odd, "good"}, "solve a.mtx b.csv");
  };
  expect_stopped(beside("."), 4, 2, "rank 2: b.csv: No such file");
  expect_stopped(beside("damaged"), 4, 2, "rank 2: a.mtx, line 6");
  expect_stopped(beside("other"), 4, 2, "a.mtx: the ranks see different files");
  expect_stopped(beside("other-b"), 4, 2, "b.csv: the ranks see different files");
}

TEST_F(MpiFailure, AnUnwritableOutputEndsEveryRank) {
  save("a.mtx", kGood);
  expect_stopped(run(4, "solve a.mtx -o missing/x.npy"), 4, 2, "missing/x.npy");
  expect_stopped(run(2, "solve a.mtx >/dev/full"), 2, 3, "cannot write the result");
}

TEST_F(MpiFailure, RefusesWhatRanksCannotDo) {
  save("a.mtx", kGood);
  ASSERT_EQ(mkfifo(scratch.path("pipe").c_str(), 0600), 0);
  expect_stopped(run(2, "solve pipe"), 2, 2, "cannot be a pipe");
  expect_stopped(run(2, "solve a.mtx --factor fp16"), 2, 2, "the ranks run on CPUs");
  expect_stopped(run(2, "solve a.mtx --block 0"), 2, 2, "--block");
  expect_stopped(run(2, "solve a.mtx --block 1$OMPI_COMM_WORLD_RANK"), 2, 3, "the same arguments");
  save("huge.mtx", "%%MatrixMarket matrix coordinate real general\n1000000 1000000 0\n");
  expect_stopped(run(2, "solve huge.mtx"), 2, 3, "needs more ranks than 2");
}

}  // namespace
}  // namespace headroom::test

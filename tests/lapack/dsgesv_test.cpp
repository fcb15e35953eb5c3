#include <dlfcn.h>
#include <gtest/gtest.h>
#include <lapack.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "base/random.hpp"

namespace {

constexpr double kPadding = -777;
std::string reported;

/// A random system with a row of padding under each matrix.
struct System {
  int n;
  int nrhs;
  int leading = n + 1;
  std::vector<double> a = filled(n, 1);
  std::vector<double> b = filled(nrhs, 2);
  std::vector<double> x = filled(nrhs, 3);
  std::vector<int> ipiv = std::vector<int>(n);
  int iter = 99;
  int info = 99;

  [[nodiscard]] std::vector<double> filled(int columns, int seed) const {
    std::vector<double> values(static_cast<std::size_t>(leading) * columns);
    for (int i = 0; i < std::ssize(values); ++i) {
      values[i] = i % leading == n ? kPadding : headroom::random_uniform(seed, i);
    }
    return values;
  }

  double& at(int row, int column) { return a[row + column * leading]; }

  [[nodiscard]] System after_dsgesv() const {
    System s = *this;
    std::vector<double> work(static_cast<std::size_t>(n) * nrhs);
    LAPACK_dsgesv(&n, &nrhs, s.a.data(), &leading, s.ipiv.data(), s.b.data(), &leading, s.x.data(), &leading,
                  work.data(), nullptr, &s.iter, &s.info);
    return s;
  }

  [[nodiscard]] System after_dgesv() const {
    System s = *this;
    s.x = b;
    LAPACK_dgetrf(&n, &n, s.a.data(), &leading, s.ipiv.data(), &s.info);
    if (s.info == 0)
      LAPACK_dgetrs("N", &n, &nrhs, s.a.data(), &leading, s.ipiv.data(), s.x.data(), &leading, &s.info);
    return s;
  }
};

System hilbert(int n) {
  System system{n, 1};
  for (int i = 0; i < n * n; ++i)
    system.at(i % n, i / n) = 1.0 / (1 + i % n + i / n);  // NOLINT(bugprone-integer-division)
  return system;
}

void expect_close(const std::vector<double>& x, const std::vector<double>& expected, double tolerance) {
  for (std::size_t i = 0; i < x.size(); ++i) {
    EXPECT_LE(std::abs(x[i] - expected[i]), tolerance * std::max(1.0, std::abs(expected[i]))) << i;
  }
}

/// The call ends with that ITER, and with LAPACK's FP64 factors and INFO.
System expect_fall_back(const System& system, int iter) {
  System ours = system.after_dsgesv();
  const System lapacks = system.after_dgesv();
  EXPECT_EQ(ours.iter, iter);
  EXPECT_EQ(ours.info, lapacks.info);
  EXPECT_EQ(ours.a, lapacks.a);
  EXPECT_EQ(ours.ipiv, lapacks.ipiv);
  return ours;
}

TEST(Dsgesv, IsHeadroomsWhenLinkedFirst) {
  Dl_info origin{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "dsgesv_"), &origin), 0);
  EXPECT_TRUE(std::string(origin.dli_fname).ends_with("libheadroom_lapack.so")) << origin.dli_fname;
}

TEST(Dsgesv, RefinesAndLeavesAAndBUnchanged) {
  for (const int n : {30, 200}) {
    const System system{n, 3};
    const System solved = system.after_dsgesv();
    EXPECT_EQ(solved.info, 0);
    EXPECT_GT(solved.iter, 0);
    EXPECT_EQ(solved.a, system.a);
    EXPECT_EQ(solved.b, system.b);
    EXPECT_EQ(solved.ipiv.back(), n);
    expect_close(solved.x, system.after_dgesv().x, 1e-10);
  }
}

TEST(Dsgesv, RefinesEntriesBeyondFp32) {
  System system{100, 1};
  const std::vector<double> x = system.after_dgesv().x;
  for (int column = 0; column < system.n; ++column) system.at(0, column) *= 0x1p200;
  system.b[0] *= 0x1p200;
  const System solved = system.after_dsgesv();
  EXPECT_GT(solved.iter, 0);
  expect_close(solved.x, x, 1e-10);
}

TEST(Dsgesv, KeepsTheDigitsOfSmallEntries) {
  System system{3, 1};
  for (int i = 0; i < 9; ++i) system.at(i % 3, i / 3) = i % 4 == 0 ? 1 : 0;
  system.b[2] = 1e-60;
  EXPECT_EQ(system.after_dsgesv().x, system.b);
}

TEST(Dsgesv, LeavesFp64FactorsWhenItNeededThem) {
  const System many{80, 40};
  expect_close(expect_fall_back(many, -1).x, many.after_dgesv().x, 1e-10);
  System nearly_singular{100, 1};
  for (int row = 0; row < 100; ++row) {
    for (int column = 1; column < 100; ++column) {
      nearly_singular.at(row, column) = nearly_singular.at(row, 0) + 1e-9 * nearly_singular.at(row, column);
    }
  }
  expect_close(expect_fall_back(nearly_singular, -31).x, nearly_singular.after_dgesv().x, 1e-2);
}

TEST(Dsgesv, AnswersAsLapackWhereHeadroomRefuses) {
  EXPECT_EQ(expect_fall_back(hilbert(14), -3).x, hilbert(14).after_dgesv().x);
  System singular{20, 1};
  for (int row = 0; row < singular.n; ++row) singular.at(row, 6) = 0;
  EXPECT_EQ(expect_fall_back(singular, -3).info, 7);

  System not_finite{20, 1};
  not_finite.b[3] = NAN;
  EXPECT_TRUE(std::isnan(expect_fall_back(not_finite, -1).x[0]));
}

TEST(Dsgesv, TakesEmptySystems) {
  for (const System& system : {System{0, 2}, System{5, 0}}) {
    const System solved = system.after_dsgesv();
    EXPECT_EQ(solved.info, 0);
    EXPECT_GE(solved.iter, 0);
    EXPECT_EQ(solved.a, system.a);
  }
}

/// Ends the process, with 0 if a solve with that much more address space gives this INFO, and an X to match.
void solve_with_room(rlim_t bytes, int info) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit limit{pages * getpagesize() + bytes, RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &limit);
  alarm(60);
  const System solved = hilbert(30).after_dsgesv();
  _exit(solved.info == info && std::isnan(solved.x[0]) == (info != 0) ? 0 : 1);
}

TEST(Dsgesv, AnswersOrSaysThatMemoryIsShort) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(solve_with_room(60'000'000, -1010), testing::ExitedWithCode(0), "too little memory");
  EXPECT_EXIT(solve_with_room(200'000'000, 0), testing::ExitedWithCode(0), "");
}

TEST(Dsgesv, ReportsBadArgumentsToXerbla) {
  const auto info_of = [](int n, int nrhs, int lda, int ldb, int ldx) {
    int iter = 0;
    int info = 0;
    LAPACK_dsgesv(&n, &nrhs, nullptr, &lda, nullptr, nullptr, &ldb, nullptr, &ldx, nullptr, nullptr, &iter,
                  &info);
    EXPECT_EQ(reported, "DSGESV " + std::to_string(-info));
    return info;
  };
  EXPECT_EQ(info_of(-1, -1, 1, 1, 1), -1);
  EXPECT_EQ(info_of(2, -1, 2, 2, 2), -2);
  EXPECT_EQ(info_of(0, 1, 0, 1, 1), -4);
  EXPECT_EQ(info_of(2, 1, 2, 1, 2), -7);
  EXPECT_EQ(info_of(2, 1, 2, 2, 1), -9);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): Fortran's name.
extern "C" void xerbla_(const char* routine, const int* argument, std::size_t length) {
  reported = std::string(routine, length) + " " + std::to_string(*argument);
}

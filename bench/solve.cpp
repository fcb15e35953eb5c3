// The CPU solver beside LAPACK's FP64 and mixed-precision drivers.
#include "headroom/solve.hpp"

#include <fmt/format.h>
#include <lapacke.h>

#include "benchmark.hpp"
#include "linear/check/reference.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "linear/generate.hpp"
#include "runtime/memory/host_memory.hpp"
#include "solve_rows.hpp"

namespace headroom::bench {
namespace {

// LAPACK's copy of A and its work space are made outside the timing, and Headroom's inside.
void compare(const std::string& problem, const Matrix& a, const Settings& settings, const Record& record) {
  const auto n = static_cast<int>(a.rows());
  Matrix b = linear::uniform_matrix(n, 1, 2);
  Matrix x(n, 1);
  Matrix copy(n, n);
  std::vector<int> pivots(n);
  const auto reset = [&] {
    std::ranges::copy(a.values(), copy.data());
    std::ranges::copy(b.values(), x.data());
  };
  const auto add_row = [&](const char* method, double seconds, const std::string& detail) {
    record({problem, method, seconds, linear::check_solution(a, b, x).passed_in_norm(), detail});
  };

  const auto dgesv = [&] {
    LAPACKE_dgesv_work(LAPACK_COL_MAJOR, n, 1, copy.data(), n, pivots.data(), x.data(), n);
  };
  add_row("LAPACK dgesv", median_seconds(settings.runs, dgesv, reset), linear::describe_blas());

  std::vector<double> work(n);
  const HostBuffer<float> single(static_cast<std::size_t>(n) * (n + 1), "dsgesv's work space");
  int steps = 0;
  const auto dsgesv = [&] {
    LAPACKE_dsgesv_work(LAPACK_COL_MAJOR, n, 1, copy.data(), n, pivots.data(), b.data(), n, x.data(), n,
                        work.data(), single.data(), &steps);
  };
  const double mixed_seconds = median_seconds(settings.runs, dsgesv, reset);
  add_row("LAPACK dsgesv", mixed_seconds, describe_peer_steps(steps));

  SolveInfo info;
  const double seconds =
      median_seconds(settings.runs, [&] { info = solve_into(a, b, x.view(), {.device = Device::cpu()}); });
  add_row("headroom", seconds, describe_attempts(info));
}

void run(const Settings& settings, const Record& record) {
  for (const std::int64_t n : settings.sizes.empty() ? std::vector<std::int64_t>{8192} : settings.sizes) {
    if (settings.wants("uniform"))
      compare(fmt::format("solve uniform {}", n), linear::uniform_matrix(n, n, 1), settings, record);
    if (settings.wants("dominant"))
      compare(fmt::format("solve dominant {}", n), linear::dominant_matrix(n, 1), settings, record);
  }
}

const Benchmark kSolve("solve", Device::Kind::kCpu, run);

}  // namespace
}  // namespace headroom::bench

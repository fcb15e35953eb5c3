// The sparse solver beside MUMPS in FP64, on convection and diffusion in a cube. A size is the cube's side.
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/stopwatch.hpp"
#include "benchmark.hpp"
#include "linear/check/reference.hpp"
#include "linear/generate.hpp"
#include "linear/sparse/grid.hpp"
#include "linear/sparse/mumps.hpp"
#include "linear/sparse/ordering.hpp"
#include "runtime/execution.hpp"
#include "solve_rows.hpp"

namespace headroom::bench {
namespace {

double user_seconds() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec) + 1e-6 * static_cast<double>(usage.ru_utime.tv_usec);
}

struct Times {
  double wall = 0;
  double user = 0;
};

// Of the run with the median wall time. A run is too long to gain from a warm-up.
Times median_times(int runs, const std::function<void()>& work) {
  std::vector<Times> all;
  for (int run = 0; run < runs; ++run) {
    const double before = user_seconds();
    const Stopwatch stopwatch;
    work();
    all.push_back({stopwatch.seconds(), user_seconds() - before});
  }
  std::ranges::sort(all, {}, &Times::wall);
  return all[all.size() / 2];
}

// The same ordering, FP64 factors and one solve, with no scaling, refinement or test for singularity.
std::int64_t solve_in_fp64(const linear::Compressed& a, const Matrix& b, Matrix& x) {
  const auto order = linear::elimination_order(a, a.adjoint());
  const int threads = plan_execution(Request{.device = Device::cpu()}, {}).threads;
  const auto factors =
      linear::factor_with_mumps(a, {.order = order, .threads = threads}, {[](double /*share*/) {}});
  factors->solve(linear::Side::kPlain, b, x.view());
  return factors->bytes();
}

void compare(std::int64_t side, const Settings& settings, const Record& record) {
  const SparseMatrix a = linear::convection_diffusion(side, 0.5);
  const linear::Compressed compressed = linear::compress(coordinates_of(a));
  const Matrix b = linear::uniform_matrix(a.rows, 1, 2);
  const auto add_row = [&](const char* method, Times times, const Matrix& x, std::int64_t bytes,
                           const std::string& more) {
    const auto size = static_cast<double>(bytes);
    record({fmt::format("sparse convection {}", a.rows),
            method,
            times.wall,
            linear::check_solution(compressed, b, x).passed_in_norm(),
            fmt::format("{} of user time, factors of {}{}", format_seconds(times.user), format_bytes(size),
                        more),
            {{"user_seconds", {times.user}}, {"factor_bytes", {size}}}});
  };

  Matrix x(a.rows, 1);
  std::int64_t peer_bytes = 0;
  const Times peer = median_times(settings.runs, [&] { peer_bytes = solve_in_fp64(compressed, b, x); });
  add_row("MUMPS fp64", peer, x, peer_bytes, "");

  SparseSolution solution;
  const Times ours = median_times(settings.runs, [&] { solution = solve(a, b, {}, Storage::kSparse); });
  const std::int64_t bytes = solution.info.factor_bytes;
  add_row("headroom", ours, solution.x, bytes,
          fmt::format(" ({:.2f} of FP64's), {}", static_cast<double>(bytes) / static_cast<double>(peer_bytes),
                      describe_attempts(solution.info)));
}

void run(const Settings& settings, const Record& record) {
  if (!settings.wants("convection")) return;
  for (const std::int64_t side : settings.sizes.empty() ? std::vector<std::int64_t>{60} : settings.sizes)
    compare(side, settings, record);
}

const Benchmark kSparse("sparse", Device::Kind::kCpu, run);

}  // namespace
}  // namespace headroom::bench

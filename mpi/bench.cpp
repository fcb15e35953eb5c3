// The distributed solver beside ScaLAPACK's FP64 driver, on the same ranks, blocks and uniform matrix.
#include <fmt/format.h>

#include "base/quartiles.hpp"
#include "base/random.hpp"
#include "base/stopwatch.hpp"
#include "base/table.hpp"
#include "base/units.hpp"
#include "check.hpp"
#include "headroom/error.hpp"
#include "io/text/numbers.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "linear/generate.hpp"
#include "solve.hpp"
#include "solve_rows.hpp"

namespace headroom::mpi {
namespace {

DistributedMatrix uniform_matrix(const Layout& layout) {
  DistributedMatrix a(layout, {}, "the matrix");
  const auto piece = a.piece().as<double>();
  for (Index j = 0; j < piece.columns; ++j) {
    for (Index i = 0; i < piece.rows; ++i)
      piece(i, j) = random_uniform(1, layout.rows.global(i) + layout.columns.global(j) * a.order());
  }
  return a;
}

/// The seconds until the last rank is done.
double time_of(const Team& team, const auto& work) {
  team.barrier("start");
  const Stopwatch stopwatch;
  work();
  double seconds = stopwatch.seconds();
  team.maximum({&seconds, 1});
  return seconds;
}

// ScaLAPACK's copy of A is made outside the timing, and Headroom's inside.
double time_pdgesv(const DistributedMatrix& a, const Matrix& b, Matrix& x) {
  DistributedMatrix copy = scaled_matrix(a, nullptr, nullptr, false, "pdgesv's copy");
  const auto n = static_cast<int>(a.order());
  const Layout layout(a.team(), n, 1, a.layout().block);
  auto own = layout.rows.take(b.view());
  std::vector<int> pivots(n + layout.block);
  const double seconds = time_of(a.team(), [&] {
    const int columns = 1;
    int info = 0;
    pdgesv_(&n, &columns, copy.piece().data, &kFirst, &kFirst, copy.descriptor().data(), pivots.data(),
            own.data(), &kFirst, &kFirst, layout.descriptor(layout.rows.size()).data(), &info);
  });
  if (layout.columns.size() == 0) std::ranges::fill(own, 0);
  std::ranges::copy(layout.rows.spread(own), x.data());
  a.team().sum(x.values());
  return seconds;
}

void compare(const Team& team, int n, int runs, int block, bool print) {
  const DistributedMatrix a = uniform_matrix({team, n, n, block});
  const Matrix b = linear::uniform_matrix(n, 1, 2);
  Matrix peer_x(n, 1);
  Matrix x(n, 1);
  std::vector<double> theirs;
  std::vector<double> ours;
  SolveInfo info;
  for (int run = 0; run < runs; ++run) {
    theirs.push_back(time_pdgesv(a, b, peer_x));
    ours.push_back(time_of(team, [&] { info = solve(a, b, x.view(), {.threads = team.fair_threads()}); }));
  }
  const auto peer_check = check_solution(a, b, peer_x);
  const auto check = check_solution(a, b, x).given(info);
  const auto row = [&](const char* method, double seconds, const linear::SolutionCheck& result,
                       std::string detail) {
    return std::vector<std::string>{
        method, format_seconds(seconds), fmt::format("{:.2f}x", median_of(theirs) / seconds),
        fmt::format("{} ({:.1e})", result.passed_in_norm() ? "passed" : "FAILED", result.scaled_residual),
        std::move(detail)};
  };
  if (print && team.is_root()) {
    fmt::print("uniform, n = {}, {} x {} ranks of {} threads, blocks of {}, median of {}\n{}", n,
               team.row().count, team.column().count, team.fair_threads(), block, runs,
               format_table({{"method", "time", "speed-up", "check", "detail"},
                             row("pdgesv", median_of(theirs), peer_check, linear::describe_blas()),
                             row("headroom", median_of(ours), check, bench::describe_attempts(info))}));
  }
  if (!check.passed) throw NoAnswerError("the solution failed its check");
}

void run(const Team& team, std::span<char*> arguments) {
  const auto number = [&](std::size_t index, int otherwise) {
    const auto value = index < arguments.size() ? io::parse_integer(arguments[index]).value_or(0) : otherwise;
    if (value < 1 || value > 10'000'000 || arguments.size() > 3)
      throw InputError("usage: headroom-mpi-bench [ORDER [RUNS [BLOCK]]]");
    return static_cast<int>(value);
  };
  constexpr int kWarmUpOrder = 512;
  use_threads(team.fair_threads());
  const int n = number(0, 8192);
  const int runs = number(1, 3);
  const int block = number(2, kDefaultBlock);
  compare(team, std::min(n, kWarmUpOrder), 1, block, false);
  compare(team, n, runs, block, true);
}

}  // namespace
}  // namespace headroom::mpi

int main(int argc, char** argv) {
  const headroom::mpi::Team team(argc, argv);
  return team.run([&] { headroom::mpi::run(team, std::span(argv, argc).subspan(1)); });
}

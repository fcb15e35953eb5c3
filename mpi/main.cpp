#include <fmt/format.h>

#include "check.hpp"
#include "common/same_file.hpp"
#include "common/signals.hpp"
#include "common/solve_output.hpp"
#include "file_stream.hpp"
#include "headroom/error.hpp"
#include "io/matrix/matrix_file.hpp"
#include "linear/refine/ladder.hpp"
#include "read.hpp"
#include "solve.hpp"

namespace headroom::mpi {
namespace {

constexpr int kLargestBlock = 4096;

struct Flags : cli::SolveFlags {
  int block = kDefaultBlock;
};

void add_flags(const Team& team, Flags& flags, CLI::App& command) {
  command.add_option("A", flags.matrix, "The matrix: .mtx or .npy, plain or compressed")->required();
  command.add_option("B", flags.right_hand_sides, "The right-hand sides, one a column (default: b = A*1)");
  cli::names_output(
      command, command.add_option("-o,--output", flags.output, "Write the solution: .mtx, .npy or .csv"));
  flags.add_method_to(command, "auto, fp32 or fp64");
  command.add_option("--block", flags.block, "The side of the blocks that are dealt to the ranks")
      ->check(CLI::Range(1, kLargestBlock))
      ->capture_default_str();
  command.add_option("--device", flags.common.device, "auto or cpu");
  command
      .add_option("--threads", flags.common.threads, "CPU threads a rank (default: its share of the cores)")
      ->check(CLI::Range(0, 1024));
  command.add_flag("--json", flags.common.json, "Print one JSON object");
  command.add_flag("--quiet", flags.common.quiet, "Print no warnings");
  // Only the first rank writes, and its folder need not exist for the others.
  team.is_root() ? flags.common.add_report_to(command)
                 : void(command.add_option("--report", flags.common.report));
}

SolveOptions options_of(const Team& team, const Flags& flags) {
  SolveOptions options = flags.method;
  options.device = Device::cpu();
  options.threads = flags.common.threads > 0 ? flags.common.threads : team.fair_threads();
  options.estimate_error = true;
  if (Device::parse(flags.common.device).is_gpu() || linear::needs_tensor_cores(options.factor))
    throw InputError("the ranks run on CPUs, with fp32 or fp64 factors; `headroom solve` runs on a GPU");
  return options;
}

AnyMatrix right_hand_sides(const DistributedMatrix& a, const std::string& path) {
  if (path.empty()) {
    AnyMatrix sums = cli::zeros(a.type(), a.order(), 1);
    store_row_sums(a, cli::output_to(sums));
    return sums;
  }
  AnyView shape;
  shape.type = a.type();
  shape.rows = shape.columns = a.order();
  AnyMatrix sides = cli::read_right_hand_sides(path, shape);
  require_same_everywhere(a.team(), view_of(sides), path);
  return sides;
}

cli::SolveExtras describe_grid(const Team& team, int block, int threads) {
  const int rows = team.row().count;
  const int columns = team.column().count;
  return {
      .fields = {{"ranks", team.size()}, {"grid", {rows, columns}}, {"block", block}, {"threads", threads}},
      .rows = {{"ranks", fmt::format("{} on a {} x {} grid, blocks of {}, {} thread{} each", team.size(),
                                     rows, columns, block, threads, threads == 1 ? "" : "s")}}};
}

void run_solve(const Team& team, const Flags& flags) {
  SolveOptions options = options_of(team, flags);
  options.threads = use_threads(options.threads);
  if (team.is_root() && !flags.output.empty()) {
    cli::require_spared(flags.matrix, "the matrix", flags.output);
    cli::require_spared(flags.right_hand_sides, "the right-hand sides", flags.output);
    io::require_matrix_output(flags.output);
  }
  if (!flags.right_hand_sides.empty()) require_ordinary_file(flags.right_hand_sides);
  team.barrier(fmt::format("{} {} {} {} {}", to_string(options.factor), to_string(options.refine),
                           fmt::underlying(options.accuracy), fmt::underlying(options.singular),
                           flags.right_hand_sides.empty()),
               flags.block);
  const DistributedMatrix a = read_matrix(team, flags.matrix, flags.block);
  const AnyMatrix sides = right_hand_sides(a, flags.right_hand_sides);
  const AnyView b = view_of(sides);
  AnyMatrix solution = cli::zeros(b.type, b.rows, b.columns);
  const AnyOutput x = cli::output_to(solution);
  const SparseSolveInfo info{solve(a, b, x, options)};
  const auto check = check_solution(a, b, x).given(info);
  if (team.is_root())
    cli::present_solution(flags, x, info, check, describe_grid(team, flags.block, options.threads));
}

void run(const Team& team, int argc, char** argv) {
  CLI::App program("Headroom on the CPUs of several machines. Start it with mpirun.", "headroom-mpi");
  program.set_version_flag("--version", std::string(version()));
  program.require_subcommand(0, 1);
  Flags flags;
  CLI::App& command =
      *program.add_subcommand("solve", "Solve Ax = b to FP64 accuracy, with A spread over the ranks");
  add_flags(team, flags, command);
  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    if (team.is_root()) program.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{} (see --help)", error.what()));
  }
  if (!command.parsed()) throw InputError("name a command\n\n" + program.help());
  run_solve(team, flags);
}

}  // namespace
}  // namespace headroom::mpi

int main(int argc, char** argv) {
  const headroom::mpi::Team team(argc, argv);
  if (team.is_root()) headroom::cli::handle_signals();  // Only it writes files.
  return team.run([&] { headroom::mpi::run(team, argc, argv); });
}

#include "headroom/solve.hpp"

#include "common/command.hpp"
#include "common/solve_flags.hpp"
#include "common/solve_output.hpp"
#include "headroom/io.hpp"
#include "io/matrix/matrix_file.hpp"
#include "io/matrix/stored_matrix.hpp"
#include "linear/check/reference.hpp"
#include "linear/sparse/any_sparse.hpp"

namespace headroom::cli {
namespace {

void solve_and_check(const SolveFlags& flags, const auto& a, const auto& solve_into) {
  const AnyMatrix sides = read_right_hand_sides(flags.right_hand_sides, a);
  const AnyView b = view_of(sides);
  AnyMatrix solution = zeros(b.type, b.rows, b.columns);
  const AnyOutput x = output_to(solution);
  const SparseSolveInfo info = solve_into(b, x);
  const auto check = linear::check_solution(a, b, x).given(info);
  present_solution(flags, x, info, check);
}

// The coordinates are freed before factoring.
linear::SharedCompressed take_square(const std::string& path, AnySparseMatrix& matrix) {
  const AnySparseMatrix taken = std::move(matrix);
  const Coordinates a = coordinates_of(taken);
  require_square(path, a.rows, a.columns);
  return linear::share(a);
}

void run_solve(const SolveFlags& flags) {
  SolveOptions options = flags.options();
  options.estimate_error = true;
  const Storage storage = parse_storage(flags.storage);
  if (!flags.output.empty()) io::require_matrix_output(flags.output);
  io::StoredMatrix matrix = io::read_stored_matrix(flags.matrix, storage);
  if (auto* sparse = std::get_if<AnySparseMatrix>(&matrix)) {
    const auto a = take_square(flags.matrix, *sparse);
    return solve_and_check(flags, *a, [&](const AnyView& b, const AnyOutput& x) {
      return linear::solve_sparse(a, b, x, options, storage);
    });
  }
  const AnyView a = view_of(std::get<AnyMatrix>(matrix));
  require_square(flags.matrix, a.rows, a.columns);
  solve_and_check(flags, a, [&](const AnyView& b, const AnyOutput& x) {
    return SparseSolveInfo{linear::solve_any(a, b, x, options)};
  });
}

void define_solve(CLI::App& command) {
  const auto flags = std::make_shared<SolveFlags>();
  flags->add_to(command);
  command.get_option("A")->required();
  names_output(command,
               command.add_option("-o,--output", flags->output, "Write the solution: .mtx, .npy or .csv"));
  command.add_option("--storage", flags->storage, "Of the factors: auto, dense or sparse");
  command.callback([flags] { run_solve(*flags); });
}

const Command kSolve("solve", "Solve Ax = b to FP64 accuracy from low-precision factors", define_solve);

}  // namespace
}  // namespace headroom::cli

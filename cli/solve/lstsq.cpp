#include <fmt/format.h>

#include "base/table.hpp"
#include "base/units.hpp"
#include "common/output.hpp"
#include "common/same_file.hpp"
#include "common/solve_flags.hpp"
#include "io/matrix/matrix_file.hpp"
#include "linear/least_squares/least_squares.hpp"
#include "results/solve.hpp"

namespace headroom::cli {
namespace {

struct LstsqFlags {
  CommonFlags common;
  std::string matrix;
  std::string right_hand_sides;
  std::string output;
  LstsqOptions options;
};

void present_fit(const LstsqFlags& flags, const AnyView& a, const AnyView& x, const LstsqInfo& info) {
  if (flags.common.json) {
    // An answer that fails its check is an error.
    Json result =
        result_json(info.device, info.seconds, {{"passed", true}, {"backward_error", info.backward_error}});
    result.update(
        {{"rows", a.rows}, {"columns", a.columns}, {"right_hand_sides", x.columns}, {"type", x.type.name()}});
    result.update(results::lstsq_info_json(info));
    return print_json(result);
  }
  print(format_table({{"system", fmt::format("{} x {}, {}, {} right-hand side{}", a.rows, a.columns,
                                             x.type.name(), x.columns, x.columns == 1 ? "" : "s")},
                      {"device", describe(info.device)},
                      {"time", format_seconds(info.seconds)},
                      {"method", info.method},
                      {"rank", std::to_string(info.rank)},
                      {"check", fmt::format("passed: backward error {:.1e}", info.backward_error)}}));
}

void run_lstsq(const LstsqFlags& flags) {
  require_spared(flags.matrix, "the matrix", flags.output);
  require_spared(flags.right_hand_sides, "the right-hand sides", flags.output);
  if (!flags.output.empty()) io::require_matrix_output(flags.output);
  LstsqOptions options = flags.options;
  flags.common.apply_to(options, "fitting");
  const AnyMatrix matrix = read_any_matrix(flags.matrix);
  const AnyView a = view_of(matrix);
  const AnyMatrix sides = read_right_hand_sides(flags.right_hand_sides, a);
  const AnyView b = view_of(sides);
  AnyMatrix solution = zeros(b.type, a.columns, b.columns);
  const LstsqInfo info = linear::fit_least_squares(a, b, output_to(solution), options).info;
  if (!flags.output.empty()) io::write_any_matrix(flags.output, view_of(solution));
  present_fit(flags, a, view_of(solution), info);
}

void define_lstsq(CLI::App& command) {
  const auto flags = std::make_shared<LstsqFlags>();
  command.add_option("A", flags->matrix, "The matrix: .mtx, .rb, .npy, .csv, or an archive of one")
      ->required();
  command.add_option("B", flags->right_hand_sides, "The right-hand sides, one a column")
      ->required()
      ->check([](const std::string& path) { return path.empty() ? "a file is needed" : ""; });
  command.add_option("--ridge", flags->options.ridge, "Adds this times |x|^2 to what is minimised");
  command.add_option("--rcond", flags->options.rcond,
                     "Singular values up to this share of the largest count as zero");
  names_output(command,
               command.add_option("-o,--output", flags->output, "Write the solution: .mtx, .npy or .csv"));
  flags->common.add_to(command);
  command.remove_option(command.get_option("--report"));
  command.callback([flags] { run_lstsq(*flags); });
}

const Command kLstsq("lstsq", "Minimise |Ax - b| for a matrix of any shape", define_lstsq);

}  // namespace
}  // namespace headroom::cli

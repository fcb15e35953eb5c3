#include "common/solve_output.hpp"

#include <fmt/format.h>

#include "base/table.hpp"
#include "base/units.hpp"
#include "headroom/error.hpp"
#include "io/matrix/matrix_file.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "results/solve.hpp"

namespace headroom::cli {
namespace {

std::string describe_storage(const SparseSolveInfo& info) {
  std::string text = to_string(info.storage);
  if (info.storage == Storage::kSparse)
    text += ", factors of " + format_bytes(static_cast<double>(info.factor_bytes));
  return info.storage_reason.empty() ? text : fmt::format("{} ({})", text, info.storage_reason);
}

std::string as_text(const SolveFlags& flags, const AnyView& x, const SparseSolveInfo& info,
                    const linear::SolutionCheck& check, const SolveExtras& extras) {
  const auto columns = x.columns;
  std::vector<std::vector<std::string>> rows{
      {"system", fmt::format("n = {}, {}, {}", x.rows, x.type.name(),
                             flags.right_hand_sides.empty()
                                 ? "b = A*1"
                                 : fmt::format("{} right-hand side{}", columns, columns == 1 ? "" : "s"))},
      {"storage", describe_storage(info)},
      {"device", describe(info.device) + (info.device.is_gpu() ? "" : ", " + linear::describe_blas())},
      {"time", format_seconds(info.seconds)}};
  rows.insert(rows.end() - 1, extras.rows.begin(), extras.rows.end());
  if (!info.device_reason.empty()) rows.insert(rows.end() - 1, {"why", info.device_reason});
  for (const Attempt& attempt : info.attempts) {
    rows.push_back({fmt::format("{} {}", to_string(attempt.factor), to_string(attempt.decomposition)),
                    attempt.accepted ? fmt::format("accepted after {} {} steps ({})", attempt.iterations,
                                                   to_string(attempt.refine), attempt.reason)
                                     : fmt::format("{} ({})", attempt.outcome, attempt.reason)});
  }
  rows.push_back({"backward error", fmt::format("{:.1e} in norm, {:.1e} in the worst equation",
                                                info.backward_error, info.componentwise_error)});
  rows.push_back({"condition", fmt::format("{:.1e} after scaling", info.condition_estimate.value_or(NAN))});
  rows.push_back({"error in x", info.singular
                                    ? "no bound: the matrix is singular, and x is one of many solutions"
                                    : fmt::format("at most {:.1e} of its largest entry",
                                                  info.forward_error_bound.value_or(NAN))});
  rows.push_back(
      {"check",
       fmt::format("{}: scaled residual {:.1e}, allowed {:.1e}; worst equation {:.1e}, allowed {:.1e}",
                   check.passed ? "passed" : "FAILED", check.scaled_residual, check.tolerance,
                   check.componentwise_error, check.componentwise_tolerance)});
  return format_table(rows);
}

}  // namespace

void present_solution(const SolveFlags& flags, const AnyView& x, const SparseSolveInfo& info,
                      const linear::SolutionCheck& check, const SolveExtras& extras) {
  if (check.passed && !flags.output.empty()) io::write_any_matrix(flags.output, x);
  Json result = results::solve_json(x, info, check);
  result.update(extras.fields);
  flags.common.json ? print_json(result) : print(as_text(flags, x, info, check, extras));
  flags.common.write_report("solve", result);
  if (!check.passed) throw NoAnswerError("the solution failed its check");
  if (!info.singular && !(info.forward_error_bound < 0.1)) {
    flags.common.warn(
        "the residual is small, but the system is so sensitive that x may have no correct digit");
  }
}

}  // namespace headroom::cli

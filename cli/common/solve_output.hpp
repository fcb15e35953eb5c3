// What `headroom solve` and `headroom-mpi solve` do with a solution.
#pragma once

#include <string>
#include <vector>

#include "common/output.hpp"
#include "common/solve_flags.hpp"
#include "headroom/sparse.hpp"
#include "linear/check/reference.hpp"

namespace headroom::cli {

/// More to say of how the system was solved, in JSON and in the table.
struct SolveExtras {
  Json fields = Json::object();
  std::vector<std::vector<std::string>> rows;
};

/// Writes x if it passed its check, prints the result and saves the report. Then throws if it did not pass.
void present_solution(const SolveFlags& flags, const AnyView& x, const SparseSolveInfo& info,
                      const linear::SolutionCheck& check, const SolveExtras& extras = {});

}  // namespace headroom::cli

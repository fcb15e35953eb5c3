// A solve's result as JSON, for the command, headroom-mpi, Python and the report.
#pragma once

#include "headroom/lstsq.hpp"
#include "headroom/sparse.hpp"
#include "linear/check/reference.hpp"
#include "results/json.hpp"

namespace headroom::results {

/// The fields of Python's SolveInfo, apart from the device and the time.
Json solve_info_json(const SparseSolveInfo& info);

/// The object that `headroom solve --json` prints.
Json solve_json(const AnyView& x, const SparseSolveInfo& info, const linear::SolutionCheck& check);

/// The fields of Python's LstsqInfo, apart from the device and the time.
Json lstsq_info_json(const LstsqInfo& info);

}  // namespace headroom::results

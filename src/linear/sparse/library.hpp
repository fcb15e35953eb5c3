// Sequential MUMPS brings stand-ins for MPI, BLACS and ScaLAPACK under their real names. So it lives in a
// module, opened on first use, whose symbols stay apart from the rest of the process.
#pragma once

#include <cmumps_c.h>
#include <dmumps_c.h>
#include <metis.h>
#include <smumps_c.h>
#include <zmumps_c.h>

#include <mutex>
#include <tuple>

#include "base/forks.hpp"

namespace headroom::linear {

struct SparseLibrary {
  std::tuple<decltype(&smumps_c), decltype(&dmumps_c), decltype(&cmumps_c), decltype(&zmumps_c)> mumps;
  decltype(&METIS_NodeND) nested_dissection;
};

/// Throws MachineError when the module cannot be opened.
const SparseLibrary& sparse_library();

/// Both libraries keep global state, so every call is made under this.
[[nodiscard]] std::unique_lock<ProcessMutex> lock_sparse_library();

}  // namespace headroom::linear

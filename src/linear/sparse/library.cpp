#include "linear/sparse/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "runtime/host_module.hpp"

namespace headroom::linear {
namespace {

// MUMPS would call these in place of its own.
bool process_has_rival_symbols() {
  return std::ranges::any_of(std::array{"MPI_Init", "mpi_init_", "numroc_", "smumps_c", "dmumps_c",
                                        "cmumps_c", "zmumps_c", "METIS_NodeND"},
                             [](const char* name) { return dlsym(RTLD_DEFAULT, name) != nullptr; });
}

const SparseLibrary* open_library() {
  // Deep binding upsets sanitizers and preloaded allocators, so it is kept for where it is needed. All
  // symbols are bound now, so an MPI that is loaded later changes nothing.
  return static_cast<const SparseLibrary*>(
      open_host_module({.file = "libheadroom_mumps.so",
                        .library = "MUMPS",
                        .need = "sparse factors need MUMPS and METIS; dense storage does not.",
                        .flags = process_has_rival_symbols() ? RTLD_DEEPBIND : 0}));
}

}  // namespace

const SparseLibrary& sparse_library() {
  static const SparseLibrary* const library = open_library();
  return *library;
}

std::unique_lock<ProcessMutex> lock_sparse_library() {
  static ProcessMutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace headroom::linear

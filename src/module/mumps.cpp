// The module that links MUMPS and METIS.
#include <string_view>

#include "linear/sparse/library.hpp"

extern "C" __attribute__((visibility("default"))) const void* headroom_module_entry(const char* version) {
  static constexpr headroom::linear::SparseLibrary kLibrary{{smumps_c, dmumps_c, cmumps_c, zmumps_c},
                                                            METIS_NodeND};
  return std::string_view(version) == HEADROOM_VERSION ? &kLibrary : nullptr;
}

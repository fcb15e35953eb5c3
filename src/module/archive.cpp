// The module that links libarchive.
#include <string_view>

#include "io/bytes/libarchive.hpp"

extern "C" __attribute__((visibility("default"))) const void* headroom_module_entry(const char* version) {
  static constexpr headroom::io::Libarchive kLibrary;
  return std::string_view(version) == HEADROOM_VERSION ? &kLibrary : nullptr;
}

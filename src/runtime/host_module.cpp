#include "runtime/host_module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <string>

#include "headroom/error.hpp"
#include "runtime/memory/memory_limit.hpp"

namespace headroom {

std::filesystem::path library_folder() {
  // An exported function's address could lie in another copy of the library.
  static const char in_this_library = 0;
  Dl_info info{};
  dladdr(&in_this_library, &info);
  return std::filesystem::path(info.dli_fname).parent_path();
}

const void* open_host_module(const HostModule& module) {
  constexpr double kLargestModuleBytes = 64e6;
  const auto path = library_folder() / module.file;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | module.flags);
  void* entry = handle == nullptr ? nullptr : dlsym(handle, "headroom_module_entry");
  if (entry == nullptr) {
    const std::string cause = dlerror();
    if (!fits_limit(kLargestModuleBytes))
      throw MachineError(fmt::format("too little memory to load {}: {}", module.library, cause));
    throw MachineError(fmt::format("{} Cannot open {}", module.need, cause));
  }
  const void* table = reinterpret_cast<const void* (*)(const char*)>(entry)(HEADROOM_VERSION);
  if (table == nullptr) {
    throw MachineError(
        fmt::format("{} is not that of Headroom {}: install it again", path.string(), HEADROOM_VERSION));
  }
  return table;
}

}  // namespace headroom

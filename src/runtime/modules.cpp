#include "runtime/modules.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <filesystem>
#include <mutex>

#include "base/forks.hpp"
#include "headroom/device.hpp"
#include "headroom/error.hpp"
#include "runtime/host_module.hpp"

namespace headroom {
namespace {

struct OpenModules {
  ProcessMutex mutex;
  std::array<ModuleEntry*, 2> entries{};
};

OpenModules& open_modules() {
  static OpenModules modules;
  return modules;
}

// Never closed: the CUDA runtime inside cannot be unloaded safely.
ModuleEntry* open(Module module) {
  const auto path =
      library_folder() / (module == Module::kCuda ? "libheadroom_cuda.so" : "libheadroom_cublas.so");
  if (!std::filesystem::exists(path)) {
    throw MachineError("this build of Headroom has no CUDA: build it where nvcc and a GPU are present");
  }
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle == nullptr ? nullptr : dlsym(handle, "headroom_module_entry");
  if (entry == nullptr) throw MachineError(fmt::format("cannot open {}: {}", path.string(), dlerror()));
  return reinterpret_cast<ModuleEntry*>(entry);
}

}  // namespace

std::string_view version() { return HEADROOM_VERSION; }

ModuleEntry* open_module(Module module) {
  auto& modules = open_modules();
  const std::scoped_lock lock(modules.mutex);
  auto& entry = modules.entries.at(static_cast<std::size_t>(module));
  if (entry == nullptr) entry = open(module);
  return entry;
}

const void* find_in_module(Module module, const char* name) {
  const void* found = open_module(module)(HEADROOM_VERSION, name);
  if (found == nullptr) {
    throw MachineError(fmt::format("the CUDA modules in {} are not those of Headroom {}: install it again",
                                   library_folder().string(), version()));
  }
  return found;
}

bool is_open(Module module) {
  auto& modules = open_modules();
  const std::scoped_lock lock(modules.mutex);
  return modules.entries.at(static_cast<std::size_t>(module)) != nullptr;
}

}  // namespace headroom

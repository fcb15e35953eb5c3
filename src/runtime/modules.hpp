// The CUDA code lives in shared objects beside the library, which are opened on first use.
#pragma once

#include <cstdint>

namespace headroom {

enum class Module : std::uint8_t {
  kCuda,    ///< The runtime, sweep and attend, which need only the driver.
  kCublas,  ///< The solver, which needs cuBLAS and cuSOLVER too.
};

/// A module's one entry point. It returns the named kernels, or null to a library of another version.
using ModuleEntry = const void*(const char* version, const char* name);

/// Throws MachineError, with the reason, when the module is not there or cannot be opened.
ModuleEntry* open_module(Module module);

const void* find_in_module(Module module, const char* name);

[[nodiscard]] bool is_open(Module module);

/// The GPU's implementation of an interface that declares `kModule` and `kName`.
template <class Interface>
const Interface& from_module() {
  static const auto* const found =
      static_cast<const Interface*>(find_in_module(Interface::kModule, Interface::kName));
  return *found;
}

}  // namespace headroom

// How a module offers its kernels to the library.
#pragma once

#include <map>
#include <string_view>

namespace headroom::cuda {

/// Hidden, so each module has its own.
inline std::map<std::string_view, const void*>& exports() {
  static std::map<std::string_view, const void*> by_name;
  return by_name;
}

/// One of these at namespace scope makes `from_module<Interface>()` return an `Implementation`.
template <class Interface, class Implementation>
struct Export {
  // Never destroyed: buffers in the caller's static objects are released after the module's would be.
  Export() noexcept { exports()[Interface::kName] = static_cast<const Interface*>(new Implementation()); }
};

}  // namespace headroom::cuda

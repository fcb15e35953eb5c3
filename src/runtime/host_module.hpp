// Libraries that few jobs need are linked into modules beside ours, which are opened on first use.
#pragma once

#include <filesystem>
#include <string_view>

namespace headroom {

std::filesystem::path library_folder();

struct HostModule {
  std::string_view file;
  std::string_view library;  ///< The one that it links, for messages.
  std::string_view need;     ///< A sentence on what cannot be done without it.
  int flags = 0;             ///< Extra flags for dlopen.
};

/// The module's table of functions. Throws MachineError where it cannot be opened, or is of another version.
const void* open_host_module(const HostModule& module);

}  // namespace headroom

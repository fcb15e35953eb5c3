// The one symbol that each CUDA module exports.
#include <string_view>

#include "runtime/cuda/exports.hpp"

extern "C" __attribute__((visibility("default"))) const void* headroom_module_entry(const char* version,
                                                                                    const char* name) {
  const auto& exports = headroom::cuda::exports();
  const auto found = exports.find(name);
  return std::string_view(version) == HEADROOM_VERSION && found != exports.end() ? found->second : nullptr;
}

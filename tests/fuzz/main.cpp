// headroom-fuzz: libFuzzer on the target that HEADROOM_FUZZ names. scripts/sanitize runs it.
#include <fmt/format.h>

#include <cstdint>
#include <cstdlib>
#include <map>

#include "runtime/memory/host_memory.hpp"
#include "targets.hpp"

namespace headroom {

// Takes the place of the library's own: on so small a machine, no input that is merely large is slow.
void require_host_memory(double bytes, std::string_view purpose) {
  if (bytes > 1e6) throw MachineError(fmt::format("too little memory for {}", purpose));
}

namespace fuzz {
namespace {

using Target = void (*)(std::string_view);

Target chosen_target() {
  const std::map<std::string_view, Target> targets{
      {"matrix", matrix}, {"npy", npy},     {"safetensors", safetensors},
      {"prices", prices}, {"rules", rules}, {"saved", saved}};
  const char* name = std::getenv("HEADROOM_FUZZ");
  require(name != nullptr && targets.contains(name), "HEADROOM_FUZZ names a folder of tests/fuzz/inputs");
  return targets.at(name);
}

}  // namespace

void require(bool holds, const char* promise) {
  if (holds) return;
  fmt::print(stderr, "It does not hold that {}\n", promise);
  std::abort();
}

}  // namespace fuzz
}  // namespace headroom

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = headroom::fuzz::chosen_target();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}

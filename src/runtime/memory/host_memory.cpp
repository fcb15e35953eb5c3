#include "runtime/memory/host_memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>
#include <new>
#include <optional>
#include <string>

#include "base/units.hpp"
#include "headroom/error.hpp"
#include "runtime/memory/memory_limit.hpp"

namespace headroom {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
constexpr std::size_t kLargeBlockBytes = std::size_t{4} << 20U;
// For a smaller block, asking the kernel about free memory costs more than it is worth.
constexpr double kUncheckedBytes = 32e6;
constexpr std::align_val_t kVectorAlignment{64};

// The number after `key`, or the file's first when there is no key.
std::optional<double> number_in(const char* path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  double number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

double control_group_room() {
  return number_in("/sys/fs/cgroup/memory.max").value_or(kUnlimited) -
         number_in("/sys/fs/cgroup/memory.stat", "anon").value_or(0);
}

double room_under(int resource, std::string_view use) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kUnlimited;
  return static_cast<double>(limit.rlim_cur) - kSpareBytes -
         1024 * number_in("/proc/self/status", use).value_or(0);
}

[[noreturn]] void throw_out_of_memory(double bytes, std::string_view purpose) {
  throw MachineError(fmt::format("too little memory: {} needs {}, and {} is available", purpose,
                                 format_bytes(bytes), format_bytes(available_host_bytes())));
}

}  // namespace

double available_host_bytes() {
  const double free_bytes = 1024 * number_in("/proc/meminfo", "MemAvailable:").value_or(kUnlimited);
  return std::max(0.0, std::min({free_bytes, control_group_room(), room_under(RLIMIT_AS, "VmSize:"),
                                 room_under(RLIMIT_DATA, "VmData:")}));
}

void require_host_memory(double bytes, std::string_view purpose) {
  const bool fits =
      bytes > kUncheckedBytes ? bytes <= available_host_bytes() : !is_memory_limited() || fits_limit(bytes);
  if (!fits) throw_out_of_memory(bytes, purpose);
}

void prefer_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr)
    madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

std::shared_ptr<void> allocate_on_host(std::size_t bytes, std::string_view purpose) {
  if (bytes < kLargeBlockBytes) {
    return {std::memset(operator new(bytes, kVectorAlignment), 0, bytes),
            [](void* memory) { operator delete(memory, kVectorAlignment); }};
  }
  require_host_memory(static_cast<double>(bytes), purpose);
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw_out_of_memory(static_cast<double>(bytes), purpose);
  madvise(block, bytes, MADV_HUGEPAGE);
  return {block, [bytes](void* memory) { munmap(memory, bytes); }};
}

}  // namespace headroom

#include "runtime/memory/prefault.hpp"

#include <sys/mman.h>

#include <memory>

#include "runtime/memory/memory_limit.hpp"

namespace headroom {

Prefault::Prefault(std::span<std::byte> block, int threads) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  constexpr int kPopulateWrite =
      23;  // MADV_POPULATE_WRITE, which older headers lack and older kernels refuse.
  void* start = block.data();
  std::size_t bytes = block.size();
  if (is_memory_limited() || std::align(kHugePage, 4 * kHugePage, start, bytes) == nullptr) return;
  const auto populate = [this, start, pages = bytes / kHugePage](const std::stop_token& stop) {
    for (std::size_t page = next_++; page < pages && !stop.stop_requested(); page = next_++)
      madvise(static_cast<std::byte*>(start) + page * kHugePage, kHugePage, kPopulateWrite);
  };
  for (int thread = 0; thread < threads; ++thread) threads_.emplace_back(populate);
}

}  // namespace headroom

#include "runtime/memory/prefault.hpp"

#include <algorithm>

#include "runtime/memory/memory_limit.hpp"

namespace headroom {

Prefault::Prefault(std::span<std::byte> block, int threads) {
  constexpr std::size_t kPage = 4096;
  constexpr std::size_t kPiece = std::size_t{2} << 20U;
  if (is_memory_limited() || block.size() < 4 * kPiece) return;
  // MADV_POPULATE_WRITE would hold a lock that stalls every allocation and new thread meanwhile.
  const auto touch = [this, block](const std::stop_token& stop) {
    for (std::size_t first = 0; !stop.stop_requested() && (first = next_.fetch_add(kPiece)) < block.size();) {
      for (std::size_t at = first; at < std::min(first + kPiece, block.size()); at += kPage) {
        std::byte zero{};
        std::atomic_ref(block[at]).compare_exchange_strong(zero, std::byte{}, std::memory_order_relaxed);
      }
    }
  };
  for (int thread = 0; thread < threads; ++thread) threads_.emplace_back(touch);
}

}  // namespace headroom

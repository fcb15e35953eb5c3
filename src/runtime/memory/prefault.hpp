// Faults in a large block on other threads, since that can take several times as long as filling it.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <thread>
#include <vector>

namespace headroom {

/// It goes from the start of the block on, changes no byte, and stops when it is destroyed.
class Prefault {
 public:
  Prefault(std::span<std::byte> block, int threads);

 private:
  std::atomic<std::size_t> next_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace headroom

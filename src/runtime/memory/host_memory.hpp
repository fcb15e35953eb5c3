#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace headroom {

/// What this process can still take: free memory, within its control group's and its own limits.
double available_host_bytes();

/// Throws MachineError, with the bytes needed and available, unless `bytes` more fit in host memory.
void require_host_memory(double bytes, std::string_view purpose);

/// Asks for huge pages under the untouched part of a large block, since faulting in small ones can take
/// longer than filling them.
void prefer_huge_pages(void* memory, std::size_t bytes);

template <class T>
void reserve_on_huge_pages(std::vector<T>& values, std::size_t count) {
  values.reserve(count);
  prefer_huge_pages(values.data(), count * sizeof(T));
}

/// Zeroed and aligned for any vector. Large blocks come untouched from the kernel, on huge pages.
std::shared_ptr<void> allocate_on_host(std::size_t bytes, std::string_view purpose);

template <class T>
class HostBuffer {
 public:
  HostBuffer() = default;
  HostBuffer(std::size_t size, std::string_view purpose)
      : memory_(allocate_on_host(size * sizeof(T), purpose)), size_(size) {}

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.get()); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<T> span() const { return {data(), size_}; }

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

}  // namespace headroom

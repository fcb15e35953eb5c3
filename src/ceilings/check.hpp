// Whether an answer is right, and whether it is the same as before.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "headroom/probe.hpp"

namespace headroom::ceilings {

/// c = a b', all square and row-major.
struct Matrices {
  ProductType type = ProductType::kFp64;
  int order = 0;
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;

  [[nodiscard]] double operations() const { return 2.0 * order * order * order; }
};

/// The reason for a product without a rate, when its check failed.
inline constexpr const char* kWrongAnswer = "the answer was wrong";

/// Copies bytes to the host, and waits for them.
using Fetch = std::function<void(void* to, const void* from, std::size_t bytes)>;

/// Compares 256 entries, the corners among them, with sums in FP64.
bool check_product(const Matrices& matrices, const Fetch& fetch);

std::uint64_t digest_of(std::span<const std::byte> bytes);

std::string format_digest(std::uint64_t digest);

}  // namespace headroom::ceilings

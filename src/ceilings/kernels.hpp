// What the probe asks of the CUDA modules. No launch waits.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "ceilings/check.hpp"
#include "ceilings/types.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::ceilings {

enum class Instruction : std::uint8_t { kFp16IntoFp16, kFp16IntoFp32, kBf16IntoFp32, kTf32IntoFp32 };

class Meters {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "probe";

  virtual ~Meters() = default;

  [[nodiscard]] virtual std::string pci_address(int device) const = 0;
  [[nodiscard]] virtual std::shared_ptr<void> allocate_pinned(int device, std::size_t bytes) const = 0;
  virtual void launch_nothing(const GpuQueue& queue) const = 0;
  /// Fills them with random_operand, rounded to the format. For INT8 it is first multiplied by 32.
  virtual void fill_random(const GpuQueue& queue, Format format, void* elements, std::size_t count,
                           std::uint64_t seed) const = 0;
  virtual void add_to_digest(const GpuQueue& queue, std::span<const std::uint64_t> words,
                             std::uint64_t* digest) const = 0;
};

class IssueLoops {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "issue-loops";

  virtual ~IssueLoops() = default;

  /// Runs a block on each SM, which writes the multiply-adds that it issued a clock.
  virtual void launch(const GpuQueue& queue, Instruction instruction, float* rates) const = 0;
};

class Multiplier {
 public:
  static constexpr Module kModule = Module::kCublas;
  static constexpr const char* kName = "probe-products";

  virtual ~Multiplier() = default;

  /// Returns what launches the product, which is empty when cuBLASLt has no kernel for it on this card.
  [[nodiscard]] virtual std::function<void()> prepare(const GpuQueue& queue, const Matrices& matrices,
                                                      std::span<std::byte> workspace) const = 0;
};

}  // namespace headroom::ceilings

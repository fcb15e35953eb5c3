// out = x weight' + bias in BF16 or FP16, by the tensor instructions that GeForce cards do not cap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "headroom/attend.hpp"

namespace headroom {

/// Someone else's arrays on one GPU. A row's elements lie side by side; strides count elements.
struct LinearLayer {
  ElementType type = ElementType::kBFloat16;  ///< Of all four arrays. FP32 is refused.
  std::int64_t rows = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  const void* x = nullptr;       ///< [rows, inputs]
  const void* weight = nullptr;  ///< [outputs, inputs]
  const void* bias = nullptr;    ///< [outputs], or null.
  void* out = nullptr;           ///< [rows, outputs], apart from the others.
  std::int64_t x_stride = inputs;
  std::int64_t weight_stride = inputs;
  std::int64_t out_stride = outputs;
  Device device = Device::gpu();
};

struct FullRateOptions {
  Stream stream = nullptr;
  /// Scratch memory on that GPU, aligned to 256 bytes. If it is empty, Headroom's pool lends some.
  std::span<std::byte> workspace;
};

std::size_t full_rate_workspace_bytes(std::int64_t rows, std::int64_t inputs, std::int64_t outputs);

/// Queues the work on the stream, and neither waits for it nor keeps anything. Throws InputError.
void full_rate_linear(const LinearLayer& layer, const FullRateOptions& options = {});

}  // namespace headroom

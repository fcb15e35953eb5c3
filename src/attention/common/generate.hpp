// Seeded random batches, for the demo, the benchmark and the tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "headroom/attend.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::attention {

/// `count` lengths from `shortest` to `longest`, both included.
std::vector<int> random_lengths(int count, int shortest, int longest, std::uint64_t seed = 1);

struct BatchShape {
  std::vector<int> seqlens_q;
  std::vector<int> seqlens_k = seqlens_q;
  int heads = 16;
  int key_heads = heads;
  int dim = 128;
  ElementType type = ElementType::kBFloat16;
  int spare_tokens = 0;  ///< After the last sequence.
};

/// Host memory for the answer to a batch.
class OutputBuffer {
 public:
  explicit OutputBuffer(const AttendBatch& batch);

  [[nodiscard]] const AttendOutput& output() const { return output_; }
  [[nodiscard]] std::span<std::byte> out() const { return out_.span(); }
  [[nodiscard]] std::span<float> lse() const { return lse_.span(); }

 private:
  HostBuffer<std::byte> out_;
  HostBuffer<float> lse_;
  AttendOutput output_;
};

/// A batch on the host whose elements are close to standard normal.
class RandomBatch {
 public:
  explicit RandomBatch(const BatchShape& shape, std::uint64_t seed = 1);

  [[nodiscard]] AttendBatch batch() const;

 private:
  ElementType type_;
  std::vector<std::int32_t> cu_seqlens_q_;
  std::vector<std::int32_t> cu_seqlens_k_;
  HeadsView<const void> query_shape_;
  HeadsView<const void> key_shape_;
  HostBuffer<std::byte> q_;
  HostBuffer<std::byte> k_;
  HostBuffer<std::byte> v_;
};

}  // namespace headroom::attention

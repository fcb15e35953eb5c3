#include "attention/common/generate.hpp"

#include <numbers>
#include <numeric>

#include "attention/forward/job.hpp"
#include "base/random.hpp"

namespace headroom::attention {
namespace {

/// The sum of four uniform numbers, with variance 1: ten times cheaper than a true normal.
float bell_shaped(std::uint64_t seed, std::uint64_t position) {
  constexpr std::uint64_t kTop = 0xffff;
  const std::uint64_t bits = random_bits(seed, position);
  const auto sum =
      static_cast<int>((bits & kTop) + (bits >> 16U & kTop) + (bits >> 32U & kTop) + (bits >> 48U));
  return (static_cast<float>(sum) - 2 * kTop) * (std::numbers::sqrt3_v<float> / kTop);
}

HostBuffer<std::byte> random_tensor(ElementType type, const Heads& shape, std::uint64_t seed) {
  constexpr std::int64_t kWorthThreads = 1 << 20;
  const std::int64_t count = element_count(shape);
  HostBuffer<std::byte> tensor(count * element_bytes(type), "a random batch");
#pragma omp parallel for if (count > kWorthThreads)
  for (std::int64_t i = 0; i < count; ++i) store_element(type, tensor.data(), i, bell_shaped(seed, i));
  return tensor;
}

std::vector<std::int32_t> offsets_of(const std::vector<int>& lengths) {
  std::vector<std::int32_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return offsets;
}

}  // namespace

std::vector<int> random_lengths(int count, int shortest, int longest, std::uint64_t seed) {
  std::vector<int> lengths(count);
  for (int i = 0; i < count; ++i) {
    lengths[i] = shortest + static_cast<int>(random_bits(seed, i) % (longest - shortest + 1));
  }
  return lengths;
}

OutputBuffer::OutputBuffer(const AttendBatch& batch)
    : out_(element_count(packed_output(batch, nullptr)) * element_bytes(batch.type), "the output"),
      lse_(token_count(batch.q) * batch.q.heads, "the output"),
      output_{.out = packed_output(batch, out_.data()), .lse = lse_.data()} {}

RandomBatch::RandomBatch(const BatchShape& shape, std::uint64_t seed)
    : type_(shape.type),
      cu_seqlens_q_(offsets_of(shape.seqlens_q)),
      cu_seqlens_k_(offsets_of(shape.seqlens_k)),
      query_shape_{
          .tokens = cu_seqlens_q_.back() + shape.spare_tokens, .heads = shape.heads, .dim = shape.dim},
      key_shape_{
          .tokens = cu_seqlens_k_.back() + shape.spare_tokens, .heads = shape.key_heads, .dim = shape.dim},
      q_(random_tensor(type_, query_shape_, 3 * seed)),
      k_(random_tensor(type_, key_shape_, 3 * seed + 1)),
      v_(random_tensor(type_, key_shape_, 3 * seed + 2)) {}

AttendBatch RandomBatch::batch() const {
  return {.type = type_,
          .q = packed_like(query_shape_, q_.data()),
          .k = packed_like(key_shape_, k_.data()),
          .v = packed_like(key_shape_, v_.data()),
          .cu_seqlens_q = cu_seqlens_q_,
          .cu_seqlens_k = cu_seqlens_k_};
}

}  // namespace headroom::attention

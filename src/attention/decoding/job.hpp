// A validated call as plain data, and where its keys lie. Lengths and page numbers are never trusted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "attention/common/mask.hpp"
#include "attention/common/scores.hpp"
#include "base/element.hpp"
#include "base/host_device.hpp"
#include "headroom/decode.hpp"

namespace headroom::attention::decoding {

using Entries = EntriesView<const void>;

template <class Void>
HeadsView<Void> as_heads(const EntriesView<Void>& view) {
  return {view.data,         view.tokens,      view.heads,   view.dim,
          view.token_stride, view.head_stride, view.entries, view.entry_stride};
}

/// The tables of a rotary embedding, with a row for each position and a column for each pair of elements.
struct Rotary {
  const void* cos = nullptr;
  const void* sin = nullptr;
  std::int64_t cos_stride = 0;
  std::int64_t sin_stride = 0;
  int positions = 0;
  int pairs = 0;  ///< 0 without an embedding.
  ElementType type = ElementType::kBFloat16;
  bool is_interleaved = true;
};

struct Job {
  ElementType type = ElementType::kBFloat16;
  Entries q;
  EntriesView<void> k_cache;
  EntriesView<void> v_cache;
  Entries new_k;
  Entries new_v;
  EntriesView<void> out;
  float* lse = nullptr;
  const std::int32_t* lengths = nullptr;
  const std::int32_t* table = nullptr;  ///< Null for a contiguous cache.
  int table_width = 1;
  int capacity = 0;     ///< The keys that a sequence has room for.
  int group = 1;        ///< Query heads to a key head.
  AttendWindow window;  ///< A causal mask has a `right` of 0.
  ScoreOptions scores;
  bool portable = false;
  Rotary rotary;
  const std::int32_t* leftpad = nullptr;
  const float* alibi_slopes = nullptr;
  std::int64_t alibi_stride = 0;
  const float* sinks = nullptr;
};

/// Throws InputError for bad shapes, strides or options, and for bad lengths and pages that are on the host.
Job make_job(const DecodeBatch& batch, const DecodeOutput& output, const AttendOptions& options);

HEADROOM_HOST_DEVICE inline int cached_keys(const Job& job, std::int64_t sequence) {
  return clamped(job.lengths[sequence], 0, job.capacity);
}

/// The rows of the output, numbered as those of `lse`.
HEADROOM_HOST_DEVICE inline std::int64_t row_count(const Job& job) {
  return job.q.entries * job.q.heads * job.q.tokens;
}

inline std::size_t rotated_bytes(const Job& job) {
  return job.rotary.pairs == 0 ? 0 : row_count(job) * job.q.dim * element_bytes(job.type);
}

/// FlashAttention's rule for whether each query has a rotary position of its own.
HEADROOM_HOST_DEVICE inline bool queries_advance(const Job& job) {
  return job.window.left >= 0 || job.window.right >= 0;
}

/// The rotary positions that a sequence needs after those of its cached keys.
HEADROOM_HOST_DEVICE inline std::int64_t new_positions(const Job& job) {
  return queries_advance(job) && job.q.tokens > job.new_k.tokens ? job.q.tokens : job.new_k.tokens;
}

HEADROOM_HOST_DEVICE inline int leftpad_of(const Job& job, std::int64_t sequence) {
  return job.leftpad == nullptr ? 0 : job.leftpad[sequence];
}

/// Whether the length is not negative, and agrees with the cache's room, the padding and the rotary table.
HEADROOM_HOST_DEVICE inline bool fits(const Job& job, std::int64_t sequence) {
  const int length = job.lengths[sequence];
  const int leftpad = leftpad_of(job, sequence);
  return length >= 0 && length + job.new_k.tokens <= job.capacity && leftpad >= 0 &&
         leftpad <= length + job.new_k.tokens &&
         (job.rotary.pairs == 0 || length + new_positions(job) <= job.rotary.positions);
}

/// With the new ones, and with the padding on their left.
HEADROOM_HOST_DEVICE inline int key_count(const Job& job, std::int64_t sequence) {
  return clamped(cached_keys(job, sequence) + job.new_k.tokens, 0, job.capacity);
}

/// What a query sees of its sequence's `keys`.
HEADROOM_HOST_DEVICE inline Span keys_seen(const Job& job, int keys, int query) {
  return keys_in_window(job.window, {0, keys}, keys - job.q.tokens + query);
}

/// What the sequence's queries see between them. Nothing else of it matters.
HEADROOM_HOST_DEVICE inline Span keys_read(const Job& job, std::int64_t sequence) {
  const int keys = key_count(job, sequence);
  return {.begin = clamped(leftpad_of(job, sequence), keys_seen(job, keys, 0).begin, keys), .end = keys};
}

struct Slot {
  int page = -1;  ///< Negative when the cache has no such slot.
  int token = 0;
};

HEADROOM_HOST_DEVICE inline Slot slot_of(const Job& job, std::int64_t sequence, std::int64_t key) {
  if (key >= job.capacity) return {};
  const auto index = static_cast<int>(key);
  if (job.table == nullptr) return {.page = static_cast<int>(sequence), .token = index};
  const auto page_size = static_cast<int>(job.k_cache.tokens);
  const int page = job.table[sequence * job.table_width + index / page_size];
  return {.page = page < job.k_cache.entries ? page : -1, .token = index % page_size};
}

template <class Void>
HEADROOM_HOST_DEVICE auto* row_at(ElementType type, const EntriesView<Void>& view, std::int64_t entry,
                                  std::int64_t token, std::int64_t head) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  const std::int64_t offset = entry * view.entry_stride + token * view.token_stride + head * view.head_stride;
  return static_cast<Byte*>(view.data) + offset * element_bytes(type);
}

}  // namespace headroom::attention::decoding

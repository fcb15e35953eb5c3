// A validated call as plain data, which a GPU kernel takes by value.
#pragma once

#include <cstddef>
#include <cstdint>

#include "attention/common/scores.hpp"
#include "attention/forward/packing.hpp"
#include "base/element.hpp"
#include "headroom/attend.hpp"

namespace headroom::attention {

using Heads = HeadsView<const void>;

struct Job {
  ElementType type = ElementType::kBFloat16;
  Heads q;
  Heads k;
  Heads v;
  HeadsView<void> out;
  float* lse = nullptr;
  Schedule schedule;
  int group = 1;  ///< Query heads to a key head.
  ScoreOptions scores;
  bool portable = false;
  PageTable pages;
  MaskView mask;  ///< The stride of an axis of length 1 is 0.
  const float* alibi_slopes = nullptr;
  std::int64_t alibi_stride = 0;  ///< From one sequence's slopes to the next's.
  const float* sinks = nullptr;
};

/// Throws InputError for bad shapes, strides or options, and for bad offsets or lengths on the host.
Job make_job(const AttendBatch& batch, const AttendOutput& output, const AttendOptions& options);

/// Throws InputError for bad shapes or strides, and for bad offsets or lengths on the host.
void validate(const AttendBatch& batch);

/// The multiplications and additions of the unmasked pairs. The offsets must be valid and on the host.
double count_operations(const AttendBatch& batch, bool causal, AttendWindow window = {});

/// Where the batch's sequences lie, and what their queries see. Does not read the offsets.
Schedule schedule_of(const AttendBatch& batch, bool causal = false, AttendWindow window = {});

HEADROOM_HOST_DEVICE inline std::int64_t element_offset(const Heads& view, EntryToken at, std::int64_t head) {
  return at.entry * view.entry_stride + at.token * view.token_stride + head * view.head_stride;
}

/// The number of a query's row, which is its index in `lse`.
HEADROOM_HOST_DEVICE inline std::int64_t row_index(const Job& job, EntryToken at, std::int64_t head) {
  return (head * job.q.entries + at.entry) * job.q.tokens + at.token;
}

inline std::int64_t byte_offset(ElementType type, const Heads& view, std::int64_t token, std::int64_t head) {
  return (token * view.token_stride + head * view.head_stride) * element_bytes(type);
}

inline const void* row_of(ElementType type, const Heads& view, std::int64_t token, std::int64_t head) {
  return static_cast<const std::byte*>(view.data) + byte_offset(type, view, token, head);
}

inline void* row_of(ElementType type, const HeadsView<void>& view, std::int64_t token, std::int64_t head) {
  return static_cast<std::byte*>(view.data) + byte_offset(type, view, token, head);
}

inline std::int64_t element_count(const Heads& view) {
  return view.entries * view.tokens * view.heads * view.dim;
}

/// The shape of `view`, with no gaps, over other memory.
inline HeadsView<void> packed_like(const Heads& view, void* data) {
  return {.data = data, .tokens = view.tokens, .heads = view.heads, .dim = view.dim, .entries = view.entries};
}

}  // namespace headroom::attention

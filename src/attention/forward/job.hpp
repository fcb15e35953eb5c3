// A validated call as plain data, which a GPU kernel takes by value.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "attention/common/dropout.hpp"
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
  Dropout dropout;
};

/// Throws InputError for bad shapes, strides or options, and for bad offsets, lengths or pages on the host.
Job make_job(const AttendBatch& batch, const AttendOutput& output, const AttendOptions& options);

/// The multiplications and additions of the unmasked pairs. The batch must be valid and on the host. It reads
/// all of a mask tensor.
double count_operations(const AttendBatch& batch, bool causal, AttendWindow window = {});

inline std::int64_t sequence_count(const AttendBatch& batch) {
  return batch.cu_seqlens_q.empty() ? batch.q.entries : std::ssize(batch.cu_seqlens_q) - 1;
}

/// What lies on the batch's `offsets_device`.
inline constexpr std::array kIndexArrays{&AttendBatch::cu_seqlens_q, &AttendBatch::cu_seqlens_k,
                                         &AttendBatch::seqlens_q, &AttendBatch::seqlens_k,
                                         &AttendBatch::block_table};

bool has_index_arrays(const AttendBatch& batch);

/// Does not read the table.
PageTable pages_of(const AttendBatch& batch);

/// From the mask's first entry to its last, gaps included.
std::int64_t mask_bytes(const AttendBatch& batch);

/// Where the batch's sequences lie, and what their queries see. Does not read the offsets.
Schedule schedule_of(const AttendBatch& batch, bool causal = false, AttendWindow window = {});

HEADROOM_HOST_DEVICE inline std::int64_t element_offset(const Heads& view, EntryToken at, std::int64_t head) {
  return at.entry * view.entry_stride + at.token * view.token_stride + head * view.head_stride;
}

/// The number of a query's row, which is its index in `lse`.
HEADROOM_HOST_DEVICE inline std::int64_t row_index(const Job& job, EntryToken at, std::int64_t head) {
  return (head * job.q.entries + at.entry) * job.q.tokens + at.token;
}

/// What `job.dropout.keeps` takes for a query. It is 0 without dropout.
HEADROOM_HOST_DEVICE inline std::uint32_t dropout_seed_of(const Job& job, int sequence, int token, int head) {
  if (!job.dropout.is_on()) return 0;
  const SequenceTokens real = tokens_of(job.schedule, sequence);
  return job.dropout.row_seed(sequence * job.q.heads + head, token - real.queries.begin, real.keys.begin);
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

inline const void* row_of(ElementType type, const Heads& view, EntryToken at, std::int64_t head) {
  return static_cast<const std::byte*>(view.data) + element_offset(view, at, head) * element_bytes(type);
}

inline void* row_of(ElementType type, const HeadsView<void>& view, EntryToken at, std::int64_t head) {
  return static_cast<std::byte*>(view.data) + element_offset(view, at, head) * element_bytes(type);
}

/// Of all entries together.
inline std::int64_t token_count(const Heads& view) { return view.entries * view.tokens; }

/// Where a token lies, when those of all entries are numbered in one run.
inline EntryToken token_at(const Heads& view, std::int64_t number) {
  return {static_cast<int>(number / view.tokens), static_cast<int>(number % view.tokens)};
}

inline std::int64_t entry_bytes(const MaskView& mask) {
  return mask.bias_type ? element_bytes(*mask.bias_type) : 1;
}

/// Where a query's row of the mask starts, in entries.
inline std::int64_t mask_offset(const MaskView& mask, EntryToken query, std::int64_t head) {
  return query.entry * mask.sequence_stride + head * mask.head_stride + query.token * mask.query_stride;
}

/// What the mask adds to a score: -infinity for a key that it hides.
inline float mask_entry(const MaskView& mask, std::int64_t row_offset, std::int64_t key) {
  const std::int64_t index = row_offset + key * mask.key_stride;
  if (mask.bias_type) return load_element(*mask.bias_type, mask.data, index);
  return static_cast<const std::uint8_t*>(mask.data)[index] == 0 ? -HUGE_VALF : 0;
}

inline float sink_of(const Job& job, std::int64_t head) {
  return job.sinks == nullptr ? -HUGE_VALF : job.sinks[head];
}

inline std::int64_t element_count(const Heads& view) {
  return view.entries * view.tokens * view.heads * view.dim;
}

inline std::size_t packed_bytes(ElementType type, const Heads& view) {
  return element_count(view) * element_bytes(type);
}

inline std::size_t lse_count(const AttendBatch& batch) { return token_count(batch.q) * batch.q.heads; }

/// The shape of `view`, with no gaps, over other memory.
inline HeadsView<void> packed_like(const Heads& view, void* data) {
  return {.data = data, .tokens = view.tokens, .heads = view.heads, .dim = view.dim, .entries = view.entries};
}

/// The shape of the batch's output, with no gaps.
inline HeadsView<void> packed_output(const AttendBatch& batch, void* data) {
  Heads shape = batch.q;
  shape.dim = batch.v.dim;
  return packed_like(shape, data);
}

}  // namespace headroom::attention

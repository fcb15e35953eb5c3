// What either device does around the attention of a step: before it, appending and rotating; after it,
// putting attend's answer in decoding's form. Each function is shared among `lanes` callers, of which this is
// `lane`.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "attention/decoding/job.hpp"
#include "attention/forward/job.hpp"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace headroom::attention::decoding {

/// Memory that lasts for one call. What is not needed is null.
struct Scratch {
  void* rotated_q = nullptr;
  std::int32_t* key_counts = nullptr;  ///< For attend's kernels, with the new keys.
  float* lse = nullptr;                ///< In the order that those write it.
};

/// `q` as the attention sees it.
HEADROOM_HOST_DEVICE inline EntriesView<void> rotated_queries(const Job& job, const Scratch& scratch) {
  return {scratch.rotated_q, job.q.entries, job.q.tokens, job.q.heads, job.q.dim};
}

/// The step as a job for attend's kernels, once its rows are prepared.
attention::Job as_attention(const Job& job, const Scratch& scratch);

HEADROOM_HOST_DEVICE inline float read_element(ElementType type, const void* data, std::int64_t index) {
#ifdef __CUDA_ARCH__
  if (type == ElementType::kBFloat16) return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[index]);
  if (type == ElementType::kFloat16) return __half2float(static_cast<const __half*>(data)[index]);
  return static_cast<const float*>(data)[index];
#else
  return load_element(type, data, index);
#endif
}

/// On a GPU the type has 16 bits.
HEADROOM_HOST_DEVICE inline void write_element(ElementType type, void* data, std::int64_t index,
                                               float value) {
#ifdef __CUDA_ARCH__
  static_cast<std::uint16_t*>(data)[index] = type == ElementType::kBFloat16
                                                 ? __bfloat16_as_ushort(__float2bfloat16(value))
                                                 : __half_as_ushort(__float2half(value));
#else
  store_element(type, data, index, value);
#endif
}

HEADROOM_HOST_DEVICE inline void copy_elements(ElementType type, const std::byte* source, std::byte* target,
                                               Span columns, int lane, int lanes) {
#ifdef __CUDA_ARCH__
  for (int column = columns.begin + lane; column < columns.end; column += lanes)
    reinterpret_cast<std::uint16_t*>(target)[column] = reinterpret_cast<const std::uint16_t*>(source)[column];
#else
  const std::int64_t bytes = element_bytes(type);
  static_cast<void>(lanes);
  if (lane == 0)
    std::memmove(target + columns.begin * bytes, source + columns.begin * bytes, columns.size() * bytes);
#endif
}

/// Copies one head, and rotates its first elements if there is a table. The two may be the same memory.
HEADROOM_HOST_DEVICE inline void rotate_head(ElementType type, const Rotary& rotary, std::int64_t position,
                                             const std::byte* source, std::byte* target, int dim,
                                             int lane = 0, int lanes = 1) {
  // A position past the table belongs to a sequence that gets NaN.
  const int pairs = position < rotary.positions ? rotary.pairs : 0;
  for (int pair = lane; pair < pairs; pair += lanes) {
    const int first = rotary.is_interleaved ? 2 * pair : pair;
    const int second = first + (rotary.is_interleaved ? 1 : pairs);
    const float cos = read_element(rotary.type, rotary.cos, position * rotary.cos_stride + pair);
    const float sin = read_element(rotary.type, rotary.sin, position * rotary.sin_stride + pair);
    const float x = read_element(type, source, first);
    const float y = read_element(type, source, second);
    // Fused by hand, so that both devices store the same bits.
    write_element(type, target, first, fmaf(x, cos, -(y * sin)));
    write_element(type, target, second, fmaf(y, cos, x * sin));
  }
  copy_elements(type, source, target, {2 * pairs, dim}, lane, lanes);
}

/// The heads that a sequence has to prepare: those of its new keys, then those of its queries if they are
/// rotated.
HEADROOM_HOST_DEVICE inline std::int64_t heads_to_prepare(const Job& job) {
  return job.new_k.tokens * job.k_cache.heads + (job.rotary.pairs > 0 ? job.q.tokens * job.q.heads : 0);
}

HEADROOM_HOST_DEVICE inline void prepare_head(const Job& job, const Scratch& scratch, std::int64_t sequence,
                                              std::int64_t index, int lane = 0, int lanes = 1) {
  const auto dim = static_cast<int>(job.q.dim);
  const std::int64_t cached = cached_keys(job, sequence);
  if (const std::int64_t row = index - job.new_k.tokens * job.k_cache.heads; row >= 0) {
    const std::int64_t query = row / job.q.heads;
    const std::int64_t head = row % job.q.heads;
    rotate_head(job.type, job.rotary, cached + (queries_advance(job) ? query : 0),
                row_at(job.type, job.q, sequence, query, head),
                row_at(job.type, rotated_queries(job, scratch), sequence, query, head), dim, lane, lanes);
    return;
  }
  const std::int64_t token = index / job.k_cache.heads;
  const std::int64_t head = index % job.k_cache.heads;
  const Slot slot = slot_of(job, sequence, cached + token);
  if (slot.page < 0) return;
  rotate_head(job.type, job.rotary, cached + token, row_at(job.type, job.new_k, sequence, token, head),
              row_at(job.type, job.k_cache, slot.page, slot.token, head), dim, lane, lanes);
  copy_elements(job.type, row_at(job.type, job.new_v, sequence, token, head),
                row_at(job.type, job.v_cache, slot.page, slot.token, head),
                {0, static_cast<int>(job.v_cache.dim)}, lane, lanes);
}

/// Whether this lane finds a fault in the sequence's length or pages.
HEADROOM_HOST_DEVICE inline bool finds_fault(const Job& job, std::int64_t sequence, int lane = 0,
                                             int lanes = 1) {
  if (!fits(job, sequence)) return true;
  const Span keys = keys_read(job, sequence);
  if (job.table == nullptr || keys.size() == 0) return false;
  const std::int64_t page_size = job.k_cache.tokens;
  for (std::int64_t first = (keys.begin / page_size + lane) * page_size; first < keys.end;
       first += lanes * page_size) {
    if (slot_of(job, sequence, first).page < 0) return true;
  }
  return false;
}

/// Moves a sequence's `lse` to its place, and makes a faulty sequence NaN.
HEADROOM_HOST_DEVICE inline void finish_sequence(const Job& job, const Scratch& scratch,
                                                 std::int64_t sequence, bool is_faulty, int lane = 0,
                                                 int lanes = 1) {
  const std::int64_t rows = job.q.heads * job.q.tokens;
  for (std::int64_t row = lane; row < rows; row += lanes) {
    const std::int64_t head = row / job.q.tokens;
    const std::int64_t query = row % job.q.tokens;
    if (job.lse != nullptr) {
      job.lse[sequence * rows + row] =
          is_faulty ? NAN : scratch.lse[(head * job.q.entries + sequence) * job.q.tokens + query];
    }
    for (int d = 0; is_faulty && d < job.out.dim; ++d)
      write_element(job.type, row_at(job.type, job.out, sequence, query, head), d, NAN);
  }
}

}  // namespace headroom::attention::decoding

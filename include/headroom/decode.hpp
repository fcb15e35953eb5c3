// Attention of a few new queries a sequence against a cache of keys and values.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>

#include "headroom/attend.hpp"
#include "headroom/device.hpp"

namespace headroom {

/// Someone else's [entries, tokens, heads, dim] tensor, whose entries are sequences or pages. A head's
/// elements lie side by side; strides count elements.
template <class Void>
struct EntriesView {
  Void* data = nullptr;
  std::int64_t entries = 0;
  std::int64_t tokens = 0;
  std::int64_t heads = 0;
  std::int64_t dim = 0;
  std::int64_t entry_stride = tokens * heads * dim;
  std::int64_t token_stride = heads * dim;
  std::int64_t head_stride = dim;

  template <std::same_as<const Void> Const>
  constexpr operator EntriesView<Const>() const {
    return {data, entries, tokens, heads, dim, entry_stride, token_stride, head_stride};
  }
};

struct DecodeBatch {
  ElementType type = ElementType::kBFloat16;
  EntriesView<const void> q;  ///< An entry a sequence.
  EntriesView<void> k_cache;  ///< Written only where new keys go. Unused slots may hold anything.
  EntriesView<void> v_cache;  ///< Its head size may differ from k_cache's.
  /// Optional: stored after each sequence's cached tokens, and then seen like them.
  EntriesView<const void> new_k;
  EntriesView<const void> new_v;
  /// Each sequence's cached tokens, without the new ones. The caller advances them.
  std::span<const std::int32_t> cache_seqlens;
  /// [sequences, pages a sequence]: the cache's entries that hold each sequence, in order. Without it, entry
  /// i holds all of sequence i.
  std::span<const std::int32_t> block_table;
  Device device = Device::cpu();   ///< Where the tensors and the output lie, and the work is done.
  Device lengths_device = device;  ///< That device, or the CPU.
  Device table_device = lengths_device;
  /// Optional, [positions, 1, rotary_dim / 2]: rotates the first rotary_dim elements of each head of q and of
  /// the new keys. New key i has position cache_seqlens + i. So has query i under a causal mask or a window;
  /// otherwise every query has position cache_seqlens.
  HeadsView<const void> rotary_cos;
  HeadsView<const void> rotary_sin;
  std::optional<ElementType> rotary_type;  ///< q's by default.
  bool rotary_interleaved = true;  ///< Pairs elements 2i and 2i + 1, or else i and i + rotary_dim / 2.
  /// Optional: how many of each sequence's first slots hold no key. The lengths include them, and lie in the
  /// same memory.
  std::span<const std::int32_t> cache_leftpad;
  std::span<const float> alibi_slopes;  ///< As in AttendBatch.
  std::span<const float> sinks;
};

/// The caller's memory, which must not overlap the batch. A row that sees no key gets zeros, and as its
/// `lse` its sink or -infinity.
struct DecodeOutput {
  EntriesView<void> out;  ///< Of q's shape and type, with v_cache's head size.
  float* lse = nullptr;   ///< Optional, [sequences, heads, queries].
};

/// Masks place the last query at the last key, new keys included. A batch that lies wholly on a GPU is only
/// queued on `options.stream`, unless it is checked, and can be captured in a CUDA graph after one plain
/// call. Its lengths and pages are then not validated: a sequence with a bad one gets NaN, with no access out
/// of bounds.
AttendResult decode(const DecodeBatch& batch, const DecodeOutput& output, const AttendOptions& options = {});

}  // namespace headroom

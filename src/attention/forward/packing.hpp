// Where the sequences of a batch lie, and which keys each query sees. Offsets and lengths on a GPU cannot be
// validated without a wait, so nothing here trusts them: every result lies inside the tensors.
#pragma once

#include <cstdint>

#include "attention/common/mask.hpp"
#include "base/host_device.hpp"

namespace headroom::attention {

/// The sequences of the queries, or of the keys.
struct Packing {
  const std::int32_t* offsets = nullptr;  ///< `sequences + 1` of them. Optional unless `is_packed`.
  int sequences = 0;
  int tokens = 0;                         ///< Of the packed tensor, or the room that each sequence has.
  const std::int32_t* lengths = nullptr;  ///< Of the real tokens, where there is padding.
  bool pads_left = false;
  /// The sequences share one run of tokens. Otherwise each has an entry or pages of its own, and counts its
  /// tokens from 0.
  bool is_packed = true;
  const std::int32_t* skipped = nullptr;  ///< How many of each sequence's first real tokens are left out.
};

struct Schedule {
  Packing queries;
  Packing keys;
  AttendWindow window;  ///< A causal mask has a `right` of 0.
};

/// The same pairs from the keys' side: its "queries" are the keys, and they see the queries that see them.
inline Schedule transposed(const Schedule& schedule) {
  return {schedule.keys, schedule.queries, {schedule.window.right, schedule.window.left}};
}

/// The tokens of a sequence, padding included.
HEADROOM_HOST_DEVICE inline Span all_tokens(const Packing& packing, int sequence) {
  if (packing.offsets == nullptr) return {0, packing.tokens};
  const int first = packing.offsets[sequence];
  const int last = packing.offsets[sequence + 1];
  if (!packing.is_packed) return {0, clamped(std::int64_t{last} - first, 0, packing.tokens)};
  const int begin = clamped(first, 0, packing.tokens);
  return {begin, clamped(last, begin, packing.tokens)};
}

HEADROOM_HOST_DEVICE inline Span real_tokens(const Packing& packing, int sequence) {
  Span real = all_tokens(packing, sequence);
  if (packing.lengths != nullptr) {
    const int length = clamped(packing.lengths[sequence], 0, real.size());
    real = packing.pads_left ? Span{real.end - length, real.end} : Span{real.begin, real.begin + length};
  }
  if (packing.skipped != nullptr) real.begin += clamped(packing.skipped[sequence], 0, real.size());
  return real;
}

/// The real tokens of one sequence. Sequences that do not exist have none.
struct SequenceTokens {
  Span queries;
  Span keys;

  /// The key that lies on a query's diagonal: the last query's is the last key.
  [[nodiscard]] HEADROOM_HOST_DEVICE std::int64_t place_of(int query) const {
    return std::int64_t{keys.end} - queries.end + query;
  }

  /// None is {0, 0}.
  [[nodiscard]] HEADROOM_HOST_DEVICE Span keys_seen(AttendWindow window, int query) const {
    if (query < queries.begin || query >= queries.end) return {};
    const Span seen = keys_in_window(window, keys, place_of(query));
    return seen.size() > 0 ? seen : Span{};
  }
};

HEADROOM_HOST_DEVICE inline SequenceTokens tokens_of(const Schedule& schedule, int sequence) {
  if (sequence < 0 || sequence >= schedule.queries.sequences) return {};
  return {real_tokens(schedule.queries, sequence), real_tokens(schedule.keys, sequence)};
}

/// The pages that hold each sequence's keys and values. They are the entries of k and v.
struct PageTable {
  const std::int32_t* pages = nullptr;  ///< [sequences, width]; null unless the keys are paged.
  int width = 0;
  int page_tokens = 0;
  int page_count = 0;
};

/// A place in a tensor.
struct EntryToken {
  int entry = 0;
  int token = 0;
};

/// Where one of a sequence's tokens lies. Queries have no table.
HEADROOM_HOST_DEVICE inline EntryToken locate(const Packing& packing, int sequence, int token,
                                              const PageTable& table = {}) {
  if (table.pages == nullptr) return {packing.is_packed ? 0 : sequence, token};
  const int page = table.pages[std::int64_t{sequence} * table.width + token / table.page_tokens];
  return {clamped(page, 0, table.page_count - 1), token % table.page_tokens};
}

}  // namespace headroom::attention

// How the piece kernel splits its work. The keys of all sequences are laid end to end and cut into equal
// shares, so uneven lengths cost nothing. A share has a worker for each key head and each tile of the query
// rows that use that head. A worker leaves partial rows for each sequence it meets, and these are merged in
// a fixed order.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "attention/decoding/job.hpp"
#include "base/host_device.hpp"

namespace headroom::attention::decoding {

constexpr int kTileRows = 16;
constexpr int kStepKeys = 16;
constexpr int kSetUpSteps = 2;  ///< What it costs to begin a sequence, even an empty one.
constexpr int kLeastShare = 8;  ///< In steps. Smaller shares would only move time to the merge.

struct Plan {
  int shares = 1;
  std::int64_t* starts = nullptr;  ///< The steps before each sequence, and then their total.
  float* partials = nullptr;
};

/// The query rows of a sequence that use one key head. Row r is query `r / group`.
HEADROOM_HOST_DEVICE inline int head_rows(const Job& job) {
  return static_cast<int>(job.q.tokens) * job.group;
}

HEADROOM_HOST_DEVICE inline int workers_per_share(const Job& job) {
  return static_cast<int>(job.k_cache.heads) * ceil_div(head_rows(job), kTileRows);
}

/// For at most that many workers, unless one share needs more. Does not read the lengths.
inline int share_count(const Job& job, int workers) {
  const std::int64_t most_steps = job.q.entries * (ceil_div(job.capacity, kStepKeys) + kSetUpSteps);
  return clamped(ceil_div(most_steps, kLeastShare), 1,
                 std::max(1, workers / std::max(1, workers_per_share(job))));
}

/// A partial row is the weighted sum of values, then the row max as an exponent of 2, then the row sum.
HEADROOM_HOST_DEVICE inline std::int64_t partial_width(const Job& job) { return job.q.dim + 2; }

/// No two pairs of a share and a sequence that meet have the same sum.
HEADROOM_HOST_DEVICE inline std::int64_t partial_offset(const Job& job, std::int64_t share,
                                                        std::int64_t sequence, int key_head, int row) {
  return (((share + sequence) * job.k_cache.heads + key_head) * head_rows(job) + row) * partial_width(job);
}

inline std::int64_t partial_floats(const Job& job, int shares) {
  return partial_offset(job, shares, job.q.entries, 0, 0);
}

HEADROOM_HOST_DEVICE inline int steps_of(const Job& job, std::int64_t sequence) {
  const Span keys = keys_read(job, sequence);
  return ceil_div(keys.end - keys.begin, kStepKeys) + kSetUpSteps;
}

HEADROOM_HOST_DEVICE inline std::int64_t share_steps(const Job& job, const Plan& plan) {
  const std::int64_t even = ceil_div(plan.starts[job.q.entries], plan.shares);
  return even < kLeastShare ? kLeastShare : even;
}

/// One worker's part of one sequence.
struct Piece {
  int sequence = 0;
  int key_head = 0;
  int first_row = 0;
  int rows = 0;
  Span keys;
  int sequence_keys = 0;
  float* partial = nullptr;  ///< `rows` partial rows.
};

HEADROOM_HOST_DEVICE inline const std::byte* query_of(const Job& job, const Piece& piece, int row) {
  const int head_row = piece.first_row + row;
  return row_at(job.type, job.q, piece.sequence, head_row / job.group,
                piece.key_head * job.group + head_row % job.group);
}

/// The keys of the piece that one of its rows sees. The end may lie before the beginning.
HEADROOM_HOST_DEVICE inline Span keys_seen(const Job& job, const Piece& piece, int row) {
  const Span seen = keys_seen(job, piece.sequence_keys, (piece.first_row + row) / job.group);
  return {.begin = seen.begin, .end = clamped(seen.end, 0, piece.keys.end)};
}

HEADROOM_HOST_DEVICE inline int sequence_at(const Job& job, const Plan& plan, std::int64_t step) {
  int low = 0;
  auto high = static_cast<int>(job.q.entries) - 1;
  while (low < high) {
    const int middle = high - (high - low) / 2;
    if (plan.starts[middle] <= step) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/// Neighbouring workers take different heads of the same tokens, which are neighbours in memory.
template <class Visit>
HEADROOM_HOST_DEVICE void for_each_piece(const Job& job, const Plan& plan, int worker, const Visit& visit) {
  const auto key_heads = static_cast<int>(job.k_cache.heads);
  const int share = worker / workers_per_share(job);
  const int key_head = worker % key_heads;
  const int first_row = worker % workers_per_share(job) / key_heads * kTileRows;
  const std::int64_t steps = share_steps(job, plan);
  const std::int64_t first = share * steps;
  if (first >= plan.starts[job.q.entries]) return;
  for (int sequence = sequence_at(job, plan, first);
       sequence < job.q.entries && plan.starts[sequence] < first + steps; ++sequence) {
    const Span read = keys_read(job, sequence);
    const std::int64_t begin = read.begin + (first - plan.starts[sequence]) * kStepKeys;
    visit(Piece{.sequence = sequence,
                .key_head = key_head,
                .first_row = first_row,
                .rows = clamped(head_rows(job) - first_row, 0, kTileRows),
                .keys = {.begin = clamped(begin, read.begin, read.end),
                         .end = clamped(begin + steps * kStepKeys, read.begin, read.end)},
                .sequence_keys = read.end,
                .partial = plan.partials + partial_offset(job, share, sequence, key_head, first_row)});
  }
}

struct MergedRow {
  std::byte* out = nullptr;  ///< Where the row belongs.
  float lse = 0;
};

/// Puts `count` elements of an output row, from `first` on, in `values`.
HEADROOM_HOST_DEVICE inline MergedRow merge_row(const Job& job, const Plan& plan, std::int64_t row, int first,
                                                int count, float* values) {
  const auto query = static_cast<int>(row % job.q.tokens);
  const auto head = static_cast<int>(row / job.q.tokens % job.q.heads);
  const std::int64_t sequence = row / job.q.tokens / job.q.heads;
  const std::int64_t steps = share_steps(job, plan);
  const auto last_share = static_cast<int>((plan.starts[sequence + 1] - 1) / steps);
  float row_max = kNoMax;
  // A length on a GPU cannot be refused without a wait, so a bad one shows in the answer.
  float total = fits(job, sequence) ? 0 : NAN;
  for (int i = 0; i < count; ++i) values[i] = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
  for (auto share = static_cast<int>(plan.starts[sequence] / steps); share <= last_share; ++share) {
    const float* partial = plan.partials + partial_offset(job, share, sequence, head / job.group,
                                                          query * job.group + head % job.group);
    const float raised = fmaxf(row_max, partial[job.q.dim]);
    const float rescale = exp2f(row_max - raised);
    const float added = exp2f(partial[job.q.dim] - raised);
    for (int i = 0; i < count; ++i) values[i] = values[i] * rescale + partial[first + i] * added;
    total = total * rescale + partial[job.q.dim + 1] * added;
    row_max = raised;
  }
  for (int i = 0; i < count; ++i) values[i] = total == 0 ? 0 : values[i] / total;
  return {.out = row_at(job.type, job.out, sequence, query, head), .lse = (row_max + log2f(total)) * kLn2};
}

}  // namespace headroom::attention::decoding
